"""`evaluate`: play a stored policy through `Agent`, as a deployment would."""

import json
import math
from argparse import Namespace
from contextlib import closing

import numpy as np
from tqdm import tqdm

from ..agent import Agent
from ..errors import UserError, warn_once
from ..storage.policy import StoredPolicy
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.group import EnvGroup
from ..wrapping.seeds import evaluation_seed, seed_globals
from .console import Console


def run(arguments: Namespace, console: Console) -> int:
    for option in ("episodes", "max_steps"):
        if (value := getattr(arguments, option)) is not None and value < 1:
            raise UserError(f"--{option.replace('_', '-')} must be 1 or more, not {value}.")
    if not 0 <= arguments.seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {arguments.seed}.")
    policy = StoredPolicy.load(arguments.run)
    agent = Agent(policy, arguments.seed)
    seed_globals(evaluation_seed(arguments.seed))
    with closing(CanonicalEnv(policy.settings)) as env:
        policy.layout.require_equal(env.layout)
        env.cut_endless_episodes(arguments.max_steps)
        group = EnvGroup([env])
        numbers = tqdm(
            range(arguments.episodes), file=console.err, unit="episode", leave=False, disable=None
        )
        episodes = [_play(group, agent, (arguments.seed, n + 1), arguments.sample) for n in numbers]
    returns, lengths, illegal, cut = np.array(episodes).T
    result = {
        "episodes": len(episodes),
        "return_mean": returns.mean(),
        "return_std": returns.std(),
        "length_mean": lengths.mean(),
        "illegal_actions": None if math.isnan(illegal.sum()) else int(illegal.sum()),
        "cut_episodes": int(cut.sum()),
        "env_restarts": env.restarts,
    }
    if cut.any():
        console.note(
            f"note: {cut.sum():g} of {len(cut)} episodes were cut, and count with their return so far."
        )
    lines = (
        f"{name.replace('_', ' '):<17}{'unknown' if value is None else format(value, '.6g')}"
        for name, value in result.items()
    )
    console.result(json.dumps(result) if arguments.json else "\n".join(lines))
    return 0


def _play(
    group: EnvGroup, agent: Agent, keys: tuple[int, ...], sample: bool
) -> tuple[float, int, float, bool]:
    """The return, the length, the count of illegal actions, and whether it was cut.

    The instance depends on `keys` alone, and so not on what any policy did before.
    """
    seed_globals(seed := evaluation_seed(*keys))
    (env,), outcome = group.envs, group.reset([seed])
    state, illegal = agent.initial_state(), 0.0
    while not outcome.done[0]:
        mask = group.masks[0] if group.masks.size else None
        state = agent.step(env.observation, state, env.reward, mask=mask, sample=sample).state
        outcome = group.step(np.array([state.prev_action]))
        illegal += outcome.illegal_actions
    if env.was_dropped:  # it might fail at the same step of this instance again
        return _play(group, agent, (*keys, 1), sample)
    if env.was_cut:
        warn_once(
            f"An episode had not ended after {env.cut_at:,} steps, and was cut. --max-steps sets that."
        )
    return *outcome.episodes[0], illegal, env.was_cut
