"""`check`: play the env at random, and report what the network will see and every fault."""

import re
import time
from argparse import Namespace
from contextlib import closing

import numpy as np

from ..errors import MaskError, UserError
from ..settings import Settings
from ..settings.limits import check_sizes
from ..wrapping.canonical import CanonicalEnv
from ..wrapping.survey import play_randomly, seed_globals
from .console import Console
from .options import settings_from

_STEPS, _SECONDS = 5000, 5.0
_PLACES = {
    "observation": "in the observation, under {key!r}",
    "info": "in info, under {key!r}",
    "method": "from the env's action_masks() method",
}


def run(arguments: Namespace, console: Console) -> int:
    settings = settings_from(arguments)
    seed_globals(settings.train.seed)
    faults: dict[str, UserError] = {}

    def remember(fault: UserError) -> None:
        # The same fault at another step, or with another value, is not news.
        kind = re.sub(r"^At step .*?: |(?<= )[-\d.]+\b.*", "", str(fault))
        faults.setdefault(kind, fault)

    with closing(CanonicalEnv(settings, report=remember)) as env:
        console.result(f"env           {settings.env.id}")
        console.result(f"observations  {env.env.observation_space}")
        console.result(f"actions       {env.env.action_space}")
        for notice in env.layout.left_out(env.env.observation_space, settings.env):
            console.note(f"note: {notice}")
        try:
            _play(env, settings, console)
        except UserError as fault:
            # After a faulty mask, an env that refuses our guess is right to.
            if not any(isinstance(known, MaskError) for known in faults.values()):
                remember(fault)
        try:
            _show_network(env, settings, console)
            if settings.rllib:
                _check_rllib_settings(env, settings)
        except UserError as fault:
            remember(fault)

    for known in faults.values():
        console.note(f"error: {known}")
    console.result(f"\nFaults: {len(faults)}." if faults else "\nNo faults. Next: train.")
    return 2 if faults else 0


def _play(env: CanonicalEnv, settings: Settings, console: Console) -> None:
    deadline = time.monotonic() + _SECONDS
    legal, returns, total, steps = [], [], 0.0, 0
    for _, reward, over in play_randomly(env, _STEPS, settings.train.seed):
        steps += reward is not None
        total += reward or 0.0
        if over:
            returns.append(total)
            total = 0.0
        else:
            legal.append(env.mask.sum())
        if time.monotonic() > deadline:
            break

    if place := _PLACES.get(env.masks.source):
        console.result(f"mask          {place.format(key=settings.env.mask_key)}")
        console.result(f"legal         {np.mean(legal):.2f} of {env.mask.size} on average")
    elif not env.mask.size:
        console.result("mask          none: a Box action space has no mask")
    else:
        off = settings.env.mask == "none"
        console.result("mask          " + ("none: env.mask turns it off" if off else "not found"))
    mean = f", mean return {np.mean(returns):.3g}" if returns else ""
    console.result(f"random play   {steps} steps, {len(returns)} episodes{mean}")


def _show_network(env: CanonicalEnv, settings: Settings, console: Console) -> None:
    spec = env.layout.network_spec(settings)
    check_sizes(settings, spec)
    from ..network.model import Network
    from ..network.runtime import layer_shapes
    from ..network.weights import get_weights

    network = Network(spec)
    weights = sum(array.size for array in get_weights(network).values())
    console.result(
        f"\nnetwork       {spec.core}, {weights:,} weights, state [B, {network.state_size}]"
    )
    for index, branch in enumerate(env.layout.branches):
        for leaf in branch:
            console.result(f"  branch {index} reads {leaf.name} {list(leaf.shape)} as {leaf.kind}")
    rows = [(name, _shape(a), _shape(b)) for name, a, b in layer_shapes(network)]
    if spec.choices:
        rows.append(("mask", rows[-2][2], rows[-2][2]))
    width = max(len(name) for name, _, _ in rows)
    for name, before, after in rows:
        console.result(f"  {name:<{width}}  {before} -> {after}")


def _shape(shape: tuple[int, ...]) -> str:
    """Convolutions see batch and time as one axis."""
    sides = ["B*T", *shape[1:]] if len(shape) == 4 else ["B", "T", *shape[2:]]
    return f"[{', '.join(map(str, sides))}]"


def _check_rllib_settings(env: CanonicalEnv, settings: Settings) -> None:
    """This imports RLlib, which is slow, but starts no Ray."""
    from ..config import algorithm_config
    from ..wrapping.normalizing import Statistics
    from ..wrapping.survey import Survey

    algorithm_config(settings, Survey(env.layout, Statistics()))
