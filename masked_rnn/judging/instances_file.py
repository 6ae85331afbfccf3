"""`--instances`: a JSON object on each line, which names an instance and may know its best value."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.seeds import evaluation_seed
from masked_rnn.errors import UserError, did_you_mean, warn_once
from masked_rnn.settings import EvalSettings, Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.figures import Figures
from masked_rnn.storage.files import parse_json

MOST_INSTANCES = 100_000
_MOST_BYTES = 2**28
_EXAMPLE = '{"kwargs": {"cities": 50}, "seed": 7, "reference": -5.69}'


class _Line(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    kwargs: dict[str, Any] | None = None
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    reference: float | None = Field(default=None, allow_inf_nan=False)


class Instance(BaseModel):
    seed: int
    kwargs: dict[str, Any] = {}  # they replace those of the same name in env.kwargs
    reference: float | None = None  # in the units of eval.metric
    place: str = ""  # where the user has named it

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        try:
            yield
        except UserError as fault:
            raise (fault.within(self.place) if self.place else fault) from fault.__cause__

    def gap(self, figures: Figures, metric: EvalSettings) -> float | None:
        """As a share of the reference. It is above 0 where the reference is better."""
        value, name = figures.get(metric.of_an_episode), metric.of_an_episode
        if self.reference is None or not isinstance(value, int | float):
            return None
        if not self.reference:
            warn_once("A reference of 0 gives no gap, which is a share of the reference.")
            return None
        if value * self.reference < 0:
            warn_once(
                f"A reference and its episode's {name} differ in sign. A reference is in the units "
                "of eval.metric: where the return is minus a cost, give minus the best cost."
            )
        return metric.sign * (self.reference - value) / abs(self.reference)


def numbered_instances(count: int, series: int) -> list[Instance]:
    """Those that `evaluate` plays."""
    return [Instance(seed=evaluation_seed(series, number + 1)) for number in range(count)]


def read_instances(source: Path | Iterable[Mapping[str, Any]], series: int) -> list[Instance]:
    """One without a seed gets that of the numbered instance in its place."""
    given = _lines(source) if isinstance(source, Path) else _items(source)
    instances: list[Instance] = []
    for place, value in given:
        if len(instances) == MOST_INSTANCES:
            raise UserError(f"{place}: The limit is {MOST_INSTANCES:,} instances. Split them.")
        line = _checked(value, place)
        seed = evaluation_seed(series, len(instances) + 1) if line.seed is None else line.seed
        instances.append(
            Instance(seed=seed, kwargs=line.kwargs or {}, reference=line.reference, place=place)
        )
    if not instances:
        raise UserError(f"--instances names no instance. Give one on each line, such as {_EXAMPLE}")
    return instances


def by_kwargs(instances: Sequence[Instance]) -> list[list[tuple[int, Instance]]]:
    """Those that one env can play, each with its index."""
    groups: dict[str, list[tuple[int, Instance]]] = {}
    for index, instance in enumerate(instances):
        groups.setdefault(repr(instance.kwargs), []).append((index, instance))
    return list(groups.values())


def require_playable(instances: Sequence[Instance], settings: Settings, layout: Layout) -> None:
    """So that none fails hours into the work."""
    if layout.players:
        raise UserError("--instances is for an env with one player, and this is a game.")
    fix = "Only the number of a set's rows may differ, so train a run with this instance's kwargs."
    for (_, instance), *_ in by_kwargs(instances):
        task = settings.with_kwargs(instance.kwargs)
        with instance.naming_faults(), closing(CanonicalEnv(task, like=layout)) as env:
            layout.fitted_to(env.layout, fix)
            env.restart(instance.seed)


def _items(source: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise UserError(f"instances is a file, or a list of dicts such as {_EXAMPLE}")
    for index, item in enumerate(source):
        if isinstance(item, Mapping) and isinstance(item.get("seed"), Integral):
            item = {**item, "seed": int(item["seed"])}  # a loop over an array gives numpy's
        yield f"instances[{index}]", item


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UserError(f"{path} is larger than the limit, {_MOST_BYTES >> 20} MB. Split it.")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check --instances.") from None
    except UnicodeDecodeError as error:
        number = error.object[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {number}: It is not UTF-8. Save the file as that.") from None
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield f"{path}, line {number}", parse_json(line.strip().encode())
            except ValueError as error:
                why = f"{error.msg}, at column {error.colno}" if hasattr(error, "colno") else error  # type: ignore[attr-defined]
                raise UserError(
                    f"{path}, line {number}: It is not JSON ({why}). Give one object on each line, "
                    f"such as {_EXAMPLE}"
                ) from None


def _checked(value: Any, place: str) -> _Line:
    if not isinstance(value, dict):
        raise UserError(f"{place}: It must be an object such as {_EXAMPLE}, not {value!r:.60}.")
    try:
        return _Line.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        key, known = str(first["loc"][0]), list(_Line.model_fields)
        if key in known:
            raise UserError(f"{place}: {key} is {first['input']!r:.60}. {first['msg']}.") from None
        hint = did_you_mean(key, known) or " The env's own arguments go under kwargs."
        raise UserError(f"{place}: {key!r} is none of {', '.join(known)}.{hint}") from None
