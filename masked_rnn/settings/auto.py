"""The settings whose value may be "auto", and what each then comes to."""

from typing import Any, NamedTuple

import numpy as np

from .schema import ModelSettings, PlayerSettings, Settings, TrainSettings

AUTO = (
    "train.gamma",
    "train.gae_lambda",
    "model.max_seq_len",
    "train.envs_per_worker",
    "train.lr",
    "train.anchor",
    "train.value_weight",
    "players.renew_steps",
    "players.kl_share",
    "players.bonus_share",
    "players.bonus",
)
LONG_MEMORIES = ("ffm", "hybrid")
# Their sure actions seldom slip, and a strong anchor slows learning from rare observations.
STEADY_CORES = ("lstm", "gru", "hybrid", "none")
_LONG_SEQUENCE = 128
_USUAL = {"model": ModelSettings(), "train": TrainSettings(), "players": PlayerSettings()}
_USUAL_SEQUENCE, _USUAL_ENVS = ModelSettings().max_seq_len, TrainSettings().envs_per_worker


class Reach(NamedTuple):
    """How far ahead an action bears on the rewards."""

    is_known: bool = True
    is_paid_at_once: bool = False  # and changes nothing later
    delay: int = 0  # the steps to its late rewards, where those weigh much
    turns: float = 0.0  # in a game, a seat's mean number of decisions
    has_rivals: bool = False
    envs: int = 0  # the rows of a vector env that chooses their number itself
    has_lists: bool = False  # sets that env.set_keys need not name

    def __str__(self) -> str:
        if self.turns:
            return f"a seat has about {self.turns:.3g} turns"
        if not self.is_known:
            return "the env is slow, so only train looks for late rewards"
        if self.delay:
            return f"rewards come up to {self.delay:,} steps after the actions that earn them"
        if self.is_paid_at_once:
            return "each action is paid at once, and changes nothing later"
        return "no reward was seen to come late"


def take_auto(table: dict[str, Any]) -> frozenset[str]:
    """The names of those that are "auto" or left out. The table then leaves them out."""
    found = set()
    for name in AUTO:
        section, key = name.split(".")
        if isinstance(own := table.get(section, {}), dict):
            words = ("auto", "0") if key == "renew_steps" else ("auto",)
            if str(own.get(key)).strip().lower() in words:
                del own[key]
            found |= {name} - {f"{section}.{given}" for given in own}
    return frozenset(found)


def needs_reach(settings: Settings) -> bool:
    may_be_long = settings.model.core == "hybrid" and "model.max_seq_len" in settings.auto
    return may_be_long or _chooses_discount(settings)


def resolved(settings: Settings, reach: Reach) -> Settings:
    """With a number for each. It may be called again, with better evidence."""
    if reach.envs:
        train = settings.train.model_copy(update={"envs_per_worker": reach.envs})
        settings = settings.model_copy(update={"train": train})
        settings._auto = settings.auto - {"train.envs_per_worker"}
    values = _for_a_game(reach) if reach.turns else _for_one_player(settings, reach)
    has_sets = bool(settings.env.set_keys) or reach.has_lists
    if has_sets:
        values["lr"] = 1e-3  # rows share their weights, so a step moves all their logits
    if has_sets and settings.train.algorithm == "ppo":
        # Rows learn their features sooner from the value than from noisy advantages.
        values["value_weight"] = 8 * values.get("value_weight", TrainSettings().value_weight)
    sections = {name: getattr(settings, name) for name in _USUAL}
    for section, key in (name.split(".") for name in settings.auto):
        value = values.get(key, getattr(_USUAL[section], key))
        sections[section] = sections[section].model_copy(update={key: value})
    return settings.model_copy(update=sections)


def describe_auto(settings: Settings, reach: Reach) -> str:
    unused = "train.anchor" if reach.turns else "players."
    names = (name for name in AUTO if name in settings.auto and not name.startswith(unused))
    pairs = ((name, *name.split(".")) for name in names)
    values = ", ".join(f"{name} {getattr(getattr(settings, a), b)}" for name, a, b in pairs)
    return values + f" ({reach})" * bool(values and (reach.turns or needs_reach(settings)))


def _chooses_discount(settings: Settings) -> bool:
    return "train.gamma" in settings.auto and "gamma" not in settings.rllib


def _for_one_player(settings: Settings, reach: Reach) -> dict[str, float]:
    model, train = settings.model, settings.train
    values = {"anchor": 1.0 if model.core in STEADY_CORES else 5.0}
    if delay := reach.delay * _chooses_discount(settings):
        # Until the value has learned what earns a late reward, only the real one tells.
        values["gamma"] = values["gae_lambda"] = round(1 - 1 / (4 * delay), 5)
    elif reach.is_paid_at_once:
        # Later rewards are only noise, unless the policy sees its rewards and can learn by trying.
        values["gamma"] = 0.5 if model.prev_reward else 0.0
    if train.algorithm != "ppo":
        return values

    # PPO's batch must hold a whole sequence of each env, and an action with its late reward.
    of_each_worker, sequence = train.batch_size // max(train.workers, 1), model.max_seq_len
    if "model.max_seq_len" in settings.auto:
        # Long sequences mean few envs. That slows learning where the env must be explored.
        is_far = model.core == "ffm" or (
            model.core == "hybrid" and bool(reach.is_paid_at_once or delay)
        )
        envs = 1 if "train.envs_per_worker" in settings.auto else train.envs_per_worker
        longest = min(_LONG_SEQUENCE, train.minibatch_size, of_each_worker // envs)
        values["max_seq_len"] = sequence = max(_USUAL_SEQUENCE, longest * is_far)
    if (fragment := max(sequence, delay)) > _USUAL_SEQUENCE:
        values["envs_per_worker"] = max(min(of_each_worker // fragment, _USUAL_ENVS), 1)
    if train.tries > 1:  # they play whole episodes, and are judged by whole returns
        values["envs_per_worker"] = train.tries * max(_USUAL_ENVS // train.tries, 1)
        values["gamma"] = 1.0
    return values


def _for_a_game(reach: Reach) -> dict[str, Any]:
    def by_length(short: float, long: float) -> float:
        return round(float(np.interp(reach.turns * reach.has_rivals, [4, 8], [short, long])), 3)

    # Each turn pays the magnet's terms, but a game is won only once. Partners do not cycle, and
    # must leave random play together to agree on signals.
    share, usual = min(2.5 / reach.turns, 1.0 if reach.has_rivals else 0.1), TrainSettings()
    return {
        "gamma": 0.995,
        # A long contest's result says little about one move, and the value would learn it by heart.
        "gae_lambda": by_length(usual.gae_lambda, 0.5),
        "value_weight": by_length(usual.value_weight, 0.1),
        # The smallest games have soon learned all that one magnet lets them.
        "renew_steps": round(np.interp(reach.turns, [1.2, 2], [25_000, 100_000])),
        "kl_share": round(share, 4),
        # The bonus keeps later turns in play. With one turn it only makes the policy exploitable.
        "bonus_share": round(min(share, reach.turns / 2), 4),
        "bonus": "barrier" if share == 1 else "entropy",
    }
