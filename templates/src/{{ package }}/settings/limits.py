"""Refuse sizes that are each within their limit, but together far beyond any machine's memory."""

import itertools

from ..errors import UserError
from ..network.spec import NetworkSpec
from .schema import Settings

MAX_WEIGHTS = 500_000_000
MAX_NUMBERS = 8_000_000_000  # in one batch or one update; 32 GB of float32


def check_sizes(settings: Settings, spec: NetworkSpec) -> None:
    model, train = settings.model, settings.train
    size = 0 if model.core == "none" else model.core_size
    blocks = model.attention_layers if model.core == "attention" else 0

    inputs = sum(branch.features for branch in spec.branches)
    widths = [inputs, *(model.branch_hidden if len(spec.branches) > 1 else ()), *model.hidden]
    widths += [4 * size] if size else []
    weights = sum(a * b for a, b in itertools.pairwise(widths)) + (4 + 18 * blocks) * size**2
    weights += (size or widths[-1]) * spec.logits_size
    weights += sum(sum(branch.categories) * branch.embedding_size for branch in spec.branches)
    _require(weights, MAX_WEIGHTS, "The network", "model.hidden, core_size or attention_layers")

    state = blocks * model.attention_window * size or 2 * size
    steps = max(train.batch_size, max(train.workers, 1) * train.envs_per_worker)
    per_step = spec.observation_size + spec.logits_size + state // model.max_seq_len
    fix = "train.batch_size, train.envs_per_worker or model.attention_window"
    _require(steps * per_step, MAX_NUMBERS, "A batch", fix)

    keys = model.attention_window + model.max_seq_len
    per_step = 3 * sum(widths[1:]) + blocks * model.attention_heads * 3 * (keys + size)
    fix = "train.minibatch_size, model.max_seq_len or the model's sizes"
    _require(train.minibatch_size * per_step, MAX_NUMBERS, "An update", fix)


def _require(numbers: int, limit: int, what: str, settings: str) -> None:
    if numbers > limit:
        raise UserError(
            f"{what} would hold about {numbers:,} numbers, and the limit is {limit:,}. "
            f"Lower {settings}."
        )
