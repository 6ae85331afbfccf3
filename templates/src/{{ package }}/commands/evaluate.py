"""`evaluate`: play a stored policy through `Agent`, as a deployment would."""

import json
from argparse import Namespace
from contextlib import closing
from typing import Any

import numpy as np
from tqdm import tqdm

from ..agent import Agent
from ..errors import MaskError, UserError
from ..storage.policy import StoredPolicy
from ..wrapping.canonical import CanonicalEnv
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
        episodes = [
            _play(env, agent, judge if unmasked else None, seed, arguments.sample)
            for seed in tqdm(seeds, file=console.err, unit="episode", leave=False, disable=None)
        ]
    returns, lengths, illegal = np.array(episodes).T
    result = {
        "episodes": len(episodes),
        "return_mean": returns.mean(),
        "return_std": returns.std(),
        "length_mean": lengths.mean(),
        "illegal_actions": int(illegal.sum()) + env.illegal_actions,
    }
    lines = (f"{name.replace('_', ' '):<17}{value:.6g}" for name, value in result.items())
    console.result(json.dumps(result) if arguments.json else "\n".join(lines))
    return 0


def _play(
    env: CanonicalEnv, agent: Agent, judge: MaskReader | None, seed: int | None, sample: bool
) -> tuple[float, int, int]:
    """The return, the length, and how many actions `judge` found illegal."""
    env.reset(seed)
    state, reward, total, illegal, over = agent.initial_state(), 0.0, 0.0, 0, False
    while not over:
        mask = env.mask if env.mask.size else None
        state = agent.step(env.observation, state, reward, mask=mask, sample=sample).state
        if judge is not None:
            illegal += _is_illegal(env, judge, state.prev_action)
        _, reward, terminated, truncated = env.step(state.prev_action)
        total, over = total + reward, terminated or truncated
    return total, env.steps, illegal


def _is_illegal(env: CanonicalEnv, judge: MaskReader, action: Any) -> bool:
    try:
        return not env.layout.actions.is_legal(action, judge.read(env.observation, env.info))
    except MaskError:  # the env has no usable mask
        return False
