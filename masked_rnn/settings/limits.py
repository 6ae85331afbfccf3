"""Sizes that are each within their limit, but together too large, or not what they seem."""

import itertools
import math
from typing import NamedTuple

from masked_rnn.common.ffm import checked_size
from masked_rnn.errors import UserError
from masked_rnn.spec import ImageShape, NetworkSpec, convolutions

from .auto import LONG_MEMORIES
from .schema import Settings

MAX_WEIGHTS = 500_000_000
_FITS_ANYWHERE = 2**28  # bytes, so that a small run need not import Ray to be checked
_COPIES_OF_LOGITS = 7  # by the mask, the softmax, the entropy and their gradients
_FRAGMENT_SETTINGS = (
    "rollout_fragment_length",
    "train_batch_size",
    "train_batch_size_per_learner",
    "num_envs_per_env_runner",
    "num_env_runners",
)


class Sizes(NamedTuple):
    weights: int
    batch_bytes: int
    update_bytes: int


def check_sizes(settings: Settings, spec: NetworkSpec) -> None:
    train = settings.train
    if train.gpus > 1:
        settings.project.require_new_stack("train.gpus above 1")
    if train.precision != "fp32":
        settings.project.require_new_stack("train.precision")
    if train.tries > 1:
        settings.project.require_new_stack("train.tries")
    if train.envs_per_worker % train.tries and "train.envs_per_worker" not in settings.auto:
        raise UserError(
            f"train.tries ({train.tries}) must divide train.envs_per_worker "
            f'({train.envs_per_worker}). Change one of them, or set the second to "auto".'
        )
    sizes = estimate_sizes(settings, spec)
    if sizes.weights > MAX_WEIGHTS:
        raise UserError(
            f"The network would hold about {sizes.weights:,} numbers, and the limit is "
            f"{MAX_WEIGHTS:,}. Lower model.hidden or the core's sizes."
        )
    fix = "train.batch_size, train.envs_per_worker or model.attention_window"
    _require(sizes.batch_bytes, "A batch", fix)
    fix = "train.minibatch_size, model.max_seq_len or the model's sizes"
    _require(sizes.update_bytes, "An update", fix)


def estimate_sizes(settings: Settings, spec: NetworkSpec) -> Sizes:
    model, train = settings.model, settings.train
    size = 0 if model.core == "none" else model.core_size
    blocks = model.attention_layers if model.core == "attention" else 0
    waves = checked_size(**model.core_options) if model.core in LONG_MEMORIES else 0

    branches = (*spec.branches, spec.critic)
    inputs = sum(branch.features for branch in branches)
    widths = [inputs, *(model.branch_hidden if len(spec.branches) > 1 else ()), *model.hidden]
    widths += [4 * size] if size else []
    weights = sum(a * b for a, b in itertools.pairwise(widths)) + (4 + 18 * blocks) * size**2
    weights += (size or widths[-1]) * spec.logits_size + waves * size
    row_size, set_blocks = model.set_hidden[-1], model.set_attention
    weights += len(spec.sets) * (sum(w**2 for w in model.set_hidden) + 6 * set_blocks * row_size**2)
    weights += sum(sum(branch.categories) * branch.embedding_size for branch in branches)

    state = blocks * model.attention_window * size or waves or 2 * size
    steps = max(train.batch_size, max(train.workers, 1) * train.envs_per_worker)
    stored = _bytes_of_a_step(settings, spec) + 4 * state // model.max_seq_len

    keys = model.attention_window + model.max_seq_len
    floats = 3 * (sum(widths[1:]) + waves) + blocks * model.attention_heads * 3 * (keys + size)
    floats += spec.observation_size + _COPIES_OF_LOGITS * spec.logits_size
    floats += sum(_convolved(a.image_shape) for b in branches for a in b.built_in("image"))
    for rows, columns in (array.shape for array in spec.sets):
        per_row = columns * model.set_bins + sum(model.set_hidden)
        floats += 3 * rows * (per_row + set_blocks * (8 * row_size + 4 * rows))
    # A batch is held as it is sampled, and again in sequences.
    return Sizes(weights, 2 * steps * stored, 4 * train.minibatch_size * floats)


def short_sequences(settings: Settings, fragment: int | None = None, seats: int = 1) -> str | None:
    """A notice if an env's `fragment` of steps per batch cuts its sequences short."""
    model, train = settings.model, settings.train
    envs = max(train.workers, 1) * train.envs_per_worker
    if fragment is None and train.algorithm == "ppo":  # APPO and IMPALA lengthen theirs
        fragment = math.ceil(train.batch_size / envs)
    wanted = seats * model.max_seq_len  # a game's players share its steps
    if model.core == "none" or train.tries > 1 or fragment is None or fragment >= wanted:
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


def _bytes_of_a_step(settings: Settings, spec: NetworkSpec) -> int:
    train, is_new_stack = settings.train, settings.project.is_new_stack
    in_bytes = [a.size for a in spec.arrays if a.kind == "bits" or a.in_bytes]
    saved = 3 * sum(in_bytes) if is_new_stack else 0  # the old stack has one vector of floats
    is_batched = is_new_stack and train.algorithm == "ppo" and train.runner == "batched"
    keeps_logits = not is_batched or settings.rllib.get("use_kl_loss")
    return 4 * (spec.observation_size + spec.logits_size * bool(keeps_logits)) - saved


def _convolved(image: ImageShape) -> int:
    """The numbers that the convolutions give for one image."""
    (height, width, _), numbers = image, 0
    for channels, (down, across) in convolutions(image)[0]:
        height, width = math.ceil(height / down), math.ceil(width / across)
        numbers += height * width * channels
    return numbers


def _require(size: int, what: str, settings: str) -> None:
    if size <= _FITS_ANYWHERE:
        return
    from ray._common.utils import get_system_memory  # which knows a container's limit too

    if size > (memory := get_system_memory()):
        raise UserError(
            f"{what} would take about {size / 1e9:,.1f} GB, and the limit is this machine's memory, "
            f"{memory / 1e9:,.1f} GB. Lower {settings}."
        )
