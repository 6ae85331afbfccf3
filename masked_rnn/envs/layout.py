"""Work out the layout of a live env."""

import itertools
from typing import Any

import gymnasium as gym

from masked_rnn.errors import MaskError
from masked_rnn.settings import EnvSettings, Settings
from masked_rnn.spaces.action_order import arranged, arranged_like, shapes_matter
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.channels import oriented
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import branch_leaves, changed, critic_leaves
from masked_rnn.spaces.own_encoders import keys_with_encoders
from masked_rnn.spaces.sets import find_sets, rows_to_pick, with_picks, with_sets
from masked_rnn.steps.masks import first_mask


def layout_of(env: gym.Env, settings: Settings, like: Layout | None = None) -> Layout:
    """To see the shapes of its masks it may reset `env`, unless it is a further copy of `like`."""
    actions = Actions.of(env.action_space)
    if like:
        return layout_from(env.observation_space, arranged_like(actions, like.actions), settings)
    return layout_from(env.observation_space, arranged_for(env, actions, settings.env), settings)


def layout_from(space: gym.Space, actions: Actions, settings: Settings) -> Layout:
    critic = critic_leaves(space, settings.env)
    read = tuple(branch_leaves(space, settings.env, critic))
    sets = find_sets(space, itertools.chain(*read, critic), settings.env)
    groups = with_sets(read, critic, sets)
    leaves = oriented([*itertools.chain(*groups)], settings.env)
    *branches, critic = (tuple(leaves[leaf] for leaf in group) for group in groups)
    layout = Layout(
        actions=actions,
        branches=tuple(branches),
        critic=critic,
        sets=sets,
        prev_action=settings.model.prev_action,
        prev_reward=settings.model.prev_reward,
        own_encoders=keys_with_encoders([leaf.path for leaf in leaves], settings),
    )
    seen = {name: table for name, table in layout.named_sets.items() if table.key not in critic}
    actions = with_picks(actions, seen, settings.env)
    return changed(layout.with_rows(rows_to_pick(space, actions, seen)), actions=actions)


def arranged_for(env: Any, actions: Actions, settings: EnvSettings) -> Actions:
    """It resets `env` if it must see a mask."""
    mask = first_mask(env, actions, settings) if shapes_matter(actions, settings) else None
    try:
        return arranged(actions, mask, settings)
    except MaskError:
        if settings.mask != "none":
            raise
        return arranged(actions, None, settings)  # a broken mask may be why it is turned off
