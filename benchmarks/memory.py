"""Six of POPGym's memory tasks, each learned for a million steps with one setting per core."""

from . import trainers

STEPS = 1_000_000
TASKS = (
    "RepeatPreviousMedium",
    "RepeatPreviousHard",
    "PositionOnlyCartPoleEasy",
    "CountRecallEasy",
    "AutoencodeEasy",
    "RepeatFirstMedium",
)
_LONG_SEQUENCES = "model.max_seq_len=128", "train.envs_per_worker=16"
SETTINGS = {
    "lstm": _LONG_SEQUENCES,
    "gru": _LONG_SEQUENCES,
    "attention": (*_LONG_SEQUENCES, "model.attention_window=64", "train.lr=5e-4"),
    "ffm": _LONG_SEQUENCES,
}


def final_return(core: str, task: str) -> float:
    """Of the last episodes of training, with seed 0."""
    env = f"env.id=popgym-{task}-v0", "env.mask=none"
    algorithm = trainers.build(*env, f"train.steps={STEPS}", f"model.core={core}", *SETTINGS[core])
    while algorithm.steps < STEPS:
        summary = algorithm.train()["summary"]
    algorithm.stop()
    return float(summary["return_mean"])
