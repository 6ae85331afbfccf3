"""Sizes that are each within their limit, but together too large, or not what they seem."""

import itertools
import math

from ..errors import UserError
from ..network.spec import NetworkSpec
from ..network.waves import checked_size
from .schema import Settings

MAX_WEIGHTS = 500_000_000
MAX_NUMBERS = 8_000_000_000  # in one batch or one update; 32 GB of float32
_FRAGMENT_SETTINGS = (
    "rollout_fragment_length",
    "train_batch_size",
    "train_batch_size_per_learner",
    "num_envs_per_env_runner",
    "num_env_runners",
)


def check_sizes(settings: Settings, spec: NetworkSpec) -> None:
    model, train = settings.model, settings.train
    size = 0 if model.core == "none" else model.core_size
    blocks = model.attention_layers if model.core == "attention" else 0
    waves = checked_size(**model.core_options) if model.core == "ffm" else 0

    branches = (*spec.branches, spec.critic)
    inputs = sum(branch.features for branch in branches)
    widths = [inputs, *(model.branch_hidden if len(spec.branches) > 1 else ()), *model.hidden]
    widths += [4 * size] if size else []
    weights = sum(a * b for a, b in itertools.pairwise(widths)) + (4 + 18 * blocks) * size**2
    weights += (size or widths[-1]) * spec.logits_size + waves * size
    row_size, set_blocks = model.set_hidden[-1], model.set_attention
    weights += len(spec.sets) * (sum(w**2 for w in model.set_hidden) + 6 * set_blocks * row_size**2)
    weights += sum(sum(branch.categories) * branch.embedding_size for branch in branches)
    _require(weights, MAX_WEIGHTS, "The network", "model.hidden or the core's sizes")

    state = blocks * model.attention_window * size or waves or 2 * size
    steps = max(train.batch_size, max(train.workers, 1) * train.envs_per_worker)
    per_step = spec.observation_size + spec.logits_size + state // model.max_seq_len
    fix = "train.batch_size, train.envs_per_worker or model.attention_window"
    _require(steps * per_step, MAX_NUMBERS, "A batch", fix)

    keys = model.attention_window + model.max_seq_len
    per_step = 3 * (sum(widths[1:]) + waves) + blocks * model.attention_heads * 3 * (keys + size)
    for rows, columns in (array.shape for array in spec.sets):
        per_row = columns * model.set_bins + sum(model.set_hidden)
        per_step += 3 * rows * (per_row + set_blocks * (8 * row_size + 4 * rows))
    fix = "train.minibatch_size, model.max_seq_len or the model's sizes"
    _require(train.minibatch_size * per_step, MAX_NUMBERS, "An update", fix)


def short_sequences(settings: Settings, fragment: int | None = None, seats: int = 1) -> str | None:
    """A notice if an env's `fragment` of steps per batch cuts its sequences short."""
    model, train = settings.model, settings.train
    envs = max(train.workers, 1) * train.envs_per_worker
    if fragment is None and train.algorithm == "ppo":  # APPO and IMPALA lengthen theirs
        fragment = math.ceil(train.batch_size / envs)
    wanted = seats * model.max_seq_len  # a game's players share its steps
    if model.core == "none" or fragment is None or fragment >= wanted:
        return None
    fix = f"Set train.batch_size to {envs * wanted}"
    if fewer := train.batch_size // (max(train.workers, 1) * wanted):
        fix += f", or train.envs_per_worker to {fewer}"
    if overridden := [name for name in _FRAGMENT_SETTINGS if name in settings.rllib]:
        fix = f"Change or remove rllib.{overridden[0]}"
    return (
        f"model.max_seq_len is {model.max_seq_len}, but sequences will have only about "
        f"{max(fragment // seats, 1)} steps: that is all that each {'seat' if seats > 1 else 'env'} "
        f"plays for one batch. {fix}."
    )


def _require(numbers: int, limit: int, what: str, settings: str) -> None:
    if numbers > limit:
        raise UserError(
            f"{what} would hold about {numbers:,} numbers, and the limit is {limit:,}. "
            f"Lower {settings}."
        )
