"""Where an env keeps its mask, and how to read it. A name is evidence, and values alone are not."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from masked_rnn.envs.questions import BOX_HAS_NO_MASK
from masked_rnn.errors import FAILURES, MaskError, env_failed, some_of
from masked_rnn.games.roles import View
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.actions import Actions
from masked_rnn.spaces.leaves import ABSENT, as_key, as_path, is_within, look_up
from masked_rnn.spaces.mask_formats import flat_mask
from masked_rnn.steps.mask_names import (
    Likeness,
    attribute_of,
    likeness,
    mask_like_attributes,
    mask_like_parts,
    names_actions,
)

from .distinct import refuses_all_else
from .mask_candidates import Candidate, MaskPlace, Reading, read_attribute

_STEPS, _SECONDS = 200, 3.0
_UNMASKED: dict[str, Any] = {"env.mask": "none"}

Given = Mapping[str, Any]  # the user's own settings, by dotted name


def find_mask(env: gym.Env | View, actions: Actions, given: Given) -> MaskPlace | None:
    """None if nothing might be one. It raises a `Question` where the evidence is not firm."""
    named, is_game = _named_by(given), isinstance(env, View)
    candidates = _candidates(env, _look(env, *_reset(env), given), actions, given)
    candidates = _worth_watching(candidates, bool(named), is_game)
    if candidates and not is_game:  # one turn of a game cannot be played on
        _watch(env, candidates)
        _settle_distinct(env, candidates[0])
    place, doubtful = _decide(candidates, given) if candidates else (named, [])
    if doubtful:
        raise _question(doubtful, actions, is_game)
    if not (place or is_game):
        _require_none_later(env, actions, given)
    return place


def require_no_mask(env: gym.Env | View, given: Given) -> None:
    """For a Box action."""
    ignored = given.get("env.ignore_keys", [])
    for place in _look(env, *_reset(env), {}):
        name, choices = place.path[-1], {"Train with no mask": _UNMASKED}
        if place.source == "observation":
            if any(is_within(place.path, as_path(key)) for key in ignored):
                continue
            choices = {
                "The policy reads it": _UNMASKED,
                "Leave it out": {"env.ignore_keys": [*ignored, as_key(place.path)]},
            }
        is_of_actions = likeness(name) < Likeness.NONE and names_actions(name)
        if (is_of_actions or place.path == ("mask",)) and not _is_data(env, place):
            raise Question.of(f"{place.name} {BOX_HAS_NO_MASK}", choices)


def _reset(env: gym.Env | View) -> tuple[Any, Any]:
    try:
        return env.reset(seed=0)
    except FAILURES as error:
        raise env_failed("The env's reset() failed.", error) from error


def _named_by(given: Given) -> MaskPlace | None:
    source = given.get("env.mask", "auto").replace("none", "auto")
    if "env.mask_attribute" in given and source in ("auto", "method"):
        return MaskPlace("method", (given["env.mask_attribute"],))
    if "env.mask_key" in given and source != "method":
        return MaskPlace(source, as_path(given["env.mask_key"]))
    return None


def _look(env: Any, observation: Any, info: Any, given: Given) -> dict[MaskPlace, Any]:
    """Each array that the settings leave in question."""
    found = {
        MaskPlace(source, path): value
        for source, holder in (("observation", observation), ("info", info))
        for rank, path, value in mask_like_parts(holder)
        # An observation of one array is there to be seen.
        if rank < Likeness.NONE or source == "info" or len(path) > 1 or len(observation) > 1
    }
    named, source = _named_by(given), given.get("env.mask", "auto")
    for name in named.path[:1] if named else mask_like_attributes(env):
        if (
            isinstance(name, str)
            and (value := read_attribute(env, name, bool(named))) is not ABSENT
        ):
            found[MaskPlace("method", (name,))] = value
    if named:
        sources = ("observation", "info") if named.source == "auto" else (named.source,)
        return {p: x for p, x in found.items() if p.path == named.path and p.source in sources}
    return {place: x for place, x in found.items() if source in ("auto", "none", place.source)}


def _candidates(
    env: Any, seen: Mapping[MaskPlace, Any], actions: Actions, given: Given
) -> list[Candidate]:
    return [Candidate(place, x, actions, given, _is_data(env, place)) for place, x in seen.items()]


def _is_data(env: Any, place: MaskPlace) -> bool:
    return place.source == "method" and not callable(attribute_of(env, str(place.path[0])))


def _worth_watching(candidates: list[Candidate], is_named: bool, is_game: bool) -> list[Candidate]:
    """The likeliest first. Where a mask stands in a usual place, the others are not asked."""
    if is_named:
        return candidates
    public = (c for c in candidates if not (c.is_data or c.needs_arguments or _is_private(c)))
    if usual := [c for c in public if c.likeness == Likeness.USUAL]:
        return usual

    def holds(outer: Candidate, inner: Candidate) -> bool:
        is_beside = outer is not inner and outer.place.source == inner.place.source
        return is_beside and is_within(inner.place.path, outer.place.path)

    named = [c for c in candidates if c.likeness < Likeness.NONE]
    kept = [
        c
        for c in (named if is_game else candidates)
        if not any(holds(outer, c) and outer.readings for outer in named)
        and (c.readings or not any(holds(c, inner) for inner in named))
    ]
    return sorted(
        filter(_is_plausible, kept),
        key=lambda c: (
            c.needs_arguments,
            c.is_data and c.likeness > Likeness.USUAL,
            c.likeness,
            c.is_data,
        ),
    )


def _is_private(candidate: Candidate) -> bool:
    return candidate.place.source == "method" and str(candidate.place.path[0]).startswith("_")


def _is_plausible(candidate: Candidate) -> bool:
    if candidate.likeness == Likeness.NONE:
        return any(
            r.place.format != "indices" and r.place.is_for_all_axes for r in candidate.readings
        )
    name = str(candidate.place.path[-1])
    is_of_actions = names_actions(name) or "mask" in name.lower()
    if candidate.place.source == "method" and not candidate.readings:
        is_clear = candidate.likeness == Likeness.CLEAR and not candidate.is_data
        return is_clear or candidate.likeness == Likeness.USUAL
    return bool(candidate.readings) or is_of_actions or candidate.holds_flags


def _watch(env: Any, candidates: Sequence[Candidate]) -> None:
    """Play by the likeliest. If the env fails, playing it in earnest will report that."""
    rng, deadline = np.random.default_rng(0), time.monotonic() + _SECONDS
    with suppress(*FAILURES):
        for _ in range(_STEPS):
            lead = next((_strictest(c) for c in candidates if c.readings), None)
            if not lead or time.monotonic() > deadline:
                return
            over: Sequence[Any] = [lead.is_empty]
            if not lead.is_empty:
                action = lead.actions.to_env(lead.actions.random(lead.masks[-1], rng))
                observation, _, *over, info = env.step(action)
            if any(over):
                observation, info = env.reset()
            for candidate in candidates:
                candidate.see(_value_at(candidate.place, env, observation, info))


def _strictest(candidate: Candidate) -> Reading:
    """Distinct choices keep to a mask for any one axis too."""
    distinct = (each for each in candidate.best() if each.place.distinct and not each.is_empty)
    return next(distinct, candidate.readings[0])


def _value_at(place: MaskPlace, env: Any, observation: Any, info: Any) -> Any:
    if place.source == "method":
        return read_attribute(env, str(place.path[0]))
    return look_up(info if place.source == "info" else observation, place.path)


def _settle_distinct(env: Any, candidate: Candidate) -> None:
    """Only the env's answers tell that reading from a mask for one axis."""
    reading = _strictest(candidate) if len(candidate.best()) > 1 else None
    if not (reading and reading.place.distinct):
        return

    def mask_of(observation: Any, info: Any) -> np.ndarray:
        mask = _value_at(reading.place, env, observation, info)
        return flat_mask(mask, reading.actions, reading.place.format)

    if refuses_all_else(env, reading.actions, mask_of):
        candidate.readings = [reading]


def _decide(candidates: list[Candidate], given: Given) -> tuple[MaskPlace | None, list[Candidate]]:
    """The mask, or else the candidates to ask about."""
    first, is_named = candidates[0], bool(_named_by(given))
    is_usual = first.likeness == Likeness.USUAL
    if is_named:
        is_firm = first.likeness != Likeness.NEGATED or "env.mask_format" in given
    else:
        is_firm = is_usual or (first.likeness == Likeness.CLEAR and not first.is_data)
    if (is_usual or is_named) and not (first.best() or first.needs_arguments):
        return first.last_resort, []  # playing will say what is wrong with it
    if any(reading.place.format == "indices" for reading in first.best()) and not is_named:
        is_firm &= names_actions(first.place.path[-1])  # `available` may hold counts
    if not is_named:
        candidates = [c for c in candidates if _is_plausible(c) and not _is_idle_data(c)]
    if is_firm and len(best := first.best()) == 1:
        rivals = [c for c in candidates[1:] if _may_rival(c)]
        if all(_agree(best[0], rival) for rival in rivals):
            return best[0].place, []
        candidates = [first, *rivals]
    return None, candidates


def _may_rival(candidate: Candidate) -> bool:
    return candidate.likeness <= (Likeness.CLEAR if candidate.is_data else Likeness.NEGATED)


def _is_idle_data(candidate: Candidate) -> bool:
    """With no good name to speak for it, it has forbidden nothing, or all."""
    is_data = candidate.is_data and candidate.likeness != Likeness.USUAL
    if not (is_data or candidate.likeness == Likeness.NONE):
        return False
    return all(np.all(reading.masks) or not np.any(reading.masks) for reading in candidate.best())


def _agree(reading: Reading, rival: Candidate) -> bool:
    """One that cannot be read is no rival."""
    flipped = rival.likeness == Likeness.NEGATED
    others = (np.array(other.masks) ^ flipped for other in rival.best())
    return not rival.best() or any(np.array_equal(reading.masks, other) for other in others)


def _question(candidates: Sequence[Candidate], actions: Actions, is_game: bool) -> Question:
    choices: dict[str, Mapping[str, Any]] = {}
    remarks = []
    for candidate in candidates:
        places = [reading.place for reading in candidate.best()]
        if candidate.likeness == Likeness.NEGATED:  # a list of what is illegal has no format
            places = [place for place in places if place.format != "indices"]
        for place in places:
            forms = [place.format]
            if place.format == "flags" and candidate.likeness > Likeness.CLEAR:
                forms.insert(candidate.likeness != Likeness.NEGATED, "forbidden")
            for way in (place._replace(format=form) for form in forms):
                # In a game, another player may have its mask elsewhere, or none.
                choices[_describe(way)] = way.as_given | ({"env.mask": "auto"} if is_game else {})
        if not places:
            why: object = candidate.fault or "Its shape fits no action."
            if candidate.likeness == Likeness.NEGATED:
                why = "Give a flag for each action, or list the legal ones."
            remarks.append(f" {candidate.place.name} cannot be read as one: {why}")
    if remarks and actions.is_composite:
        remarks.append(" Nest the masks of the action's parts under one key.")
    if any(reading.place.axes for candidate in candidates for reading in candidate.best()):
        remarks.append(" To mask every axis, give one array with their flags one after the other.")
    names = some_of((candidate.place.name for candidate in candidates), " or ")
    return Question.of(
        f"The action mask might be {names}.{''.join(remarks)}",
        choices | {"There is no mask": _UNMASKED},
    )


def _describe(place: MaskPlace) -> str:
    says = {"indices": "lists the legal actions", "forbidden": "has 1 for an illegal action"}
    axes = f", on the axes {list(place.axes)}" * bool(place.axes)
    axes += ", on all axes, and no choice may repeat" * place.distinct
    return f"{place.name} {says.get(place.format, 'has 1 for a legal action')}{axes}"


def _require_none_later(env: Any, actions: Actions, given: Given) -> None:
    try:
        observation, info = env.reset(seed=0)
        before = _look(env, observation, info, given)
        observation, *_, info = env.step(actions.to_env(np.zeros(actions.network_shape, int)))
    except FAILURES:  # playing will report it
        return
    for late in _candidates(env, _look(env, observation, info, given), actions, given):
        place = late.place
        is_named = late.likeness < Likeness.NONE and place.source != "observation"
        if late.likeness == Likeness.USUAL or (is_named and late.readings and place not in before):
            raise MaskError(
                f"step() gives a mask in {place.name}, but reset() does not. Give it after "
                "reset() too, or train unmasked with --set env.mask=none."
            )
