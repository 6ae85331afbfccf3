"""The settings whose value may be "auto", and what each then comes to."""

from typing import Any, NamedTuple

from .schema import ModelSettings, Settings, TrainSettings

AUTO = ("train.gamma", "train.gae_lambda", "model.max_seq_len", "train.envs_per_worker")
LONG_MEMORIES = ("ffm", "hybrid")
_USUAL_SEQUENCE, _LONG_SEQUENCE = ModelSettings().max_seq_len, 128
_USUAL = TrainSettings()


class Reach(NamedTuple):
    """How far ahead an action bears on the rewards."""

    is_known: bool = True
    is_game: bool = False
    is_paid_at_once: bool = False  # and changes nothing later
    delay: int = 0  # the steps to its late rewards, where those weigh much

    def __str__(self) -> str:
        if not self.is_known:
            return "the env is slow, so only train looks for late rewards"
        if self.delay:
            return f"rewards come up to {self.delay:,} steps after the actions that earn them"
        if self.is_paid_at_once:
            return "each action is paid at once, and changes nothing later"
        return "it is a game" if self.is_game else "no reward was seen to come late"


def take_auto(table: dict[str, Any]) -> frozenset[str]:
    """The names of those that are "auto" or left out. The table then leaves them out."""
    found = set()
    for name in AUTO:
        section, key = name.split(".")
        if isinstance(own := table.get(section, {}), dict):
            if isinstance(own.get(key), str) and own[key].strip().lower() == "auto":
                del own[key]
            found |= {name} - {f"{section}.{given}" for given in own}
    return frozenset(found)


def needs_reach(settings: Settings) -> bool:
    return "train.gamma" in settings.auto and "gamma" not in settings.rllib


def resolved(settings: Settings, reach: Reach) -> Settings:
    """With a number for each. It may be called again, with better evidence."""
    model, train = settings.model, settings.train
    values: dict[str, Any] = {"train.gamma": _USUAL.gamma, "train.gae_lambda": _USUAL.gae_lambda}
    if reach.is_game:
        values["train.gamma"] = 0.995
    elif reach.delay:
        # Until the value has learned what earns a late reward, only the real one tells.
        far = round(1 - 1 / (4 * reach.delay), 5)
        values |= {"train.gamma": far, "train.gae_lambda": far}
    elif reach.is_paid_at_once:
        values["train.gamma"] = 0.5  # later rewards are only noise

    # PPO's batch must hold a whole sequence of each env, and an action with its late reward.
    has_fragments = train.algorithm == "ppo" and not reach.is_game
    of_each_worker, sequence = train.batch_size // max(train.workers, 1), model.max_seq_len
    if "model.max_seq_len" in settings.auto:
        envs = 1 if "train.envs_per_worker" in settings.auto else train.envs_per_worker
        longest = min(_LONG_SEQUENCE, train.minibatch_size, of_each_worker // envs)
        is_long = has_fragments and model.core in LONG_MEMORIES
        values["model.max_seq_len"] = sequence = max(_USUAL_SEQUENCE, longest * is_long)
    fragment, envs = max(sequence, reach.delay), _USUAL.envs_per_worker
    if has_fragments and fragment > _USUAL_SEQUENCE:
        envs = max(min(of_each_worker // fragment, envs), 1)
    values["train.envs_per_worker"] = envs

    def own(section: str) -> dict[str, Any]:
        names = (name for name in settings.auto if name.startswith(section))
        return {name.removeprefix(section): values[name] for name in names}

    sections = {
        "model": model.model_copy(update=own("model.")),
        "train": train.model_copy(update=own("train.")),
    }
    return settings.model_copy(update=sections)


def describe_auto(settings: Settings, reach: Reach) -> str:
    pairs = ((name, *name.split(".")) for name in AUTO if name in settings.auto)
    values = ", ".join(f"{name} {getattr(getattr(settings, a), b)}" for name, a, b in pairs)
    return values + f" ({reach})" * needs_reach(settings)
