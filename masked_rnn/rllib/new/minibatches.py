"""Part the batched runner's sequences among learners, and into minibatches."""

from collections.abc import Iterator

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch

from masked_rnn.torch.transfer import to_device

from .module import MEMORY


def deal(batch: SampleBatch, learners: int) -> list[SampleBatch]:
    """If the sequences are fewer than the learners, some get the same."""
    if learners == 1:
        return [batch]
    count = len(batch[Columns.SEQ_LENS])
    sequences = np.arange(max(count, learners)) % count
    return [_take(batch, sequences[first::learners]) for first in range(learners)]


def count_minibatches(shares: list[MultiAgentBatch], size: int | None) -> dict[str, int]:
    """By module, in an epoch. Learners wait for each other's gradients, so all need the same."""
    counts = {}
    for module_id in shares[0].policy_batches:
        batches = [share[module_id] for share in shares]
        wanted = round(sum(map(len, batches)) / len(batches) / size) if size else 1
        counts[module_id] = min(max(wanted, 1), *(len(b[Columns.SEQ_LENS]) for b in batches))
    return counts


def minibatches(batch: SampleBatch, count: int, shuffle: bool) -> Iterator[SampleBatch]:
    """Of one epoch."""
    arrange = np.random.permutation if shuffle else np.arange
    lengths = batch[Columns.SEQ_LENS].numpy()
    for sequences in np.array_split(arrange(len(lengths)), count):
        # In order of length, the core can pad the short ones less.
        yield _take(batch, sequences[lengths[sequences].argsort(kind="stable")])


def _take(batch: SampleBatch, sequences: np.ndarray) -> SampleBatch:
    """With one gather for each column. The lengths stay on the host."""
    columns = dict(batch)
    lengths, states = columns.pop(Columns.SEQ_LENS).numpy(), columns.pop(Columns.STATE_IN)[MEMORY]
    observation, chosen = columns.pop(Columns.OBS), lengths[sequences]
    moves = lengths.cumsum()[sequences] - chosen.cumsum()
    steps = to_device(np.arange(chosen.sum()) + moves.repeat(chosen), states.device)
    return SampleBatch(
        {
            **{name: x.index_select(0, steps) for name, x in columns.items()},
            Columns.OBS: {name: x.index_select(0, steps) for name, x in observation.items()},
            Columns.STATE_IN: {MEMORY: states.index_select(0, to_device(sequences, states.device))},
            Columns.SEQ_LENS: torch.from_numpy(chosen),
        }
    )
