"""`evaluate`: play a stored policy through `Agent`, as a deployment would."""

import json
from argparse import Namespace
from contextlib import closing

import numpy as np
from tqdm import tqdm

from ..agent import Agent
from ..errors import MaskError, UserError
from ..storage.policy import StoredPolicy
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.group import EnvGroup
from ..wrapping.masks import MaskReader
from ..wrapping.survey import seed_globals
from .console import Console


def run(arguments: Namespace, console: Console) -> int:
    if arguments.episodes < 1:
        raise UserError(f"--episodes must be 1 or more, not {arguments.episodes}.")
    if not 0 <= arguments.seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {arguments.seed}.")
    policy = StoredPolicy.load(arguments.run)
    agent = Agent(policy, arguments.seed)
    seed_globals(arguments.seed)
    with closing(CanonicalEnv(policy.settings)) as env:
        policy.layout.require_equal(env.layout)
        seeds = [arguments.seed] + [None] * (arguments.episodes - 1)
        # The env's own mask is the judge, also of a policy that was trained without it.
        any_mask = policy.settings.env.model_copy(update={"mask": "auto"})
        judge = MaskReader(any_mask, env.layout.actions, env.env)
        unmasked = policy.settings.env.mask == "none"
        group = EnvGroup([env])
        episodes = [
            _play(group, agent, judge if unmasked else None, seed, arguments.sample)
            for seed in tqdm(seeds, file=console.err, unit="episode", leave=False, disable=None)
        ]
    returns, lengths, illegal = np.array(episodes).T
    result = {
        "episodes": len(episodes),
        "return_mean": returns.mean(),
        "return_std": returns.std(),
        "length_mean": lengths.mean(),
        "illegal_actions": int(illegal.sum()),
    }
    lines = (f"{name.replace('_', ' '):<17}{value:.6g}" for name, value in result.items())
    console.result(json.dumps(result) if arguments.json else "\n".join(lines))
    return 0


def _play(
    group: EnvGroup, agent: Agent, judge: MaskReader | None, seed: int | None, sample: bool
) -> tuple[float, int, int]:
    """The return, the length, and the count of illegal actions."""
    (env,), outcome = group.envs, group.reset([seed])
    state, illegal = agent.initial_state(), 0
    while not outcome.episodes:
        mask = group.masks[0] if group.masks.size else None
        state = agent.step(env.observation, state, env.reward, mask=mask, sample=sample).state
        actions = np.array([state.prev_action])
        if judge is not None:
            illegal += _is_illegal(env, judge, actions)
        outcome = group.step(actions)
        illegal += outcome.illegal_actions
    return *outcome.episodes[0], illegal


def _is_illegal(env: CanonicalEnv, judge: MaskReader, actions: np.ndarray) -> bool:
    try:
        masks = judge.check([judge.find(env.observation, env.info)])
    except MaskError:  # the env has no usable mask
        return False
    return not env.layout.actions.are_legal(actions, masks)[0]
