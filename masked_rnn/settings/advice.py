"""Which memory suits episodes of a given length."""

import math

from masked_rnn.common.ffm import HORIZON

from .schema import Settings

_SHORT = 10  # steps, which any core learns to bridge
_LONGEST_SEQUENCE = 128  # ffm tells no longer delays apart, unless it gets more frequencies
_FOR_ONE_FACT = (
    "to keep one fact for the whole episode, try core gru, with train.gamma 0.5 if each action is "
    "paid at once"
)


def suggest_memory(settings: Settings, length: float, seats: int = 1) -> str:
    """`length` is that of random play, in one seat's steps. Only the user knows what must be kept."""
    model, train = settings.model, settings.train
    subject = "a seat plays" if seats > 1 else "episodes last"
    if length <= _SHORT:
        return (
            f"{subject} about {length:.1f} steps, for which core lstm and max_seq_len 32 are enough"
        )

    fact = f"{subject} about {length:,.0f} steps"
    sequence = max(min(2 ** math.ceil(math.log2(length)), _LONGEST_SEQUENCE), model.max_seq_len)
    changes: dict[str, object] = {}
    if model.core != "ffm":
        changes["model.core"] = "ffm"
        changes |= {"model.core_options": "{}"} if model.core_options else {}
    if sequence > model.max_seq_len:
        changes["model.max_seq_len"] = sequence
    if sequence > train.minibatch_size:
        changes["train.minibatch_size"] = sequence
    per_env = max(train.workers, 1) * seats * sequence  # a batch must hold one of each seat
    if train.batch_size < per_env:
        changes["train.batch_size"] = per_env
    envs = max(train.batch_size // per_env, 1)
    if train.algorithm == "ppo" and envs < train.envs_per_worker:
        changes["train.envs_per_worker"] = envs
    further = f" ({_FOR_ONE_FACT})" if length > HORIZON and seats == 1 else ""
    if not changes:
        return f"{fact}, which core ffm and max_seq_len {sequence} suit{further}"
    flags = " ".join(f"--set {name}={value}" for name, value in changes.items())
    need = f"If an action needs a fact from more than about {_SHORT} steps back"
    return f"{fact}. {need}, try {flags}{further}"
