"""The env's action space, and the plainer one that the network acts in."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

from masked_rnn.common.legality import cut, options_of, without_repeats
from masked_rnn.errors import UserError
from masked_rnn.spec import Stage, mask_size

from .action_parts import Part
from .leaves import KeyPath, children, look_up, path_name, require_storable


class Actions(BaseModel):
    """The network's action is one vector: the discrete axes of all parts, and then the Boxes' axes.

    Its mask is one too: each part's, flattened, in the order in which the parts are chosen.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")

    parts: tuple[Part, ...]  # in that order
    tuples: tuple[KeyPath, ...] = ()  # where the space has a Tuple, and not a Dict

    @classmethod
    def of(cls, space: gym.Space) -> Self:
        nodes = dict(_nodes(space, ()))
        parts = [Part.of(node, path) for path, node in nodes.items() if not children(node)]
        return cls(
            parts=tuple(sorted(parts, key=lambda part: not part.choices)),
            tuples=tuple(path for path, node in nodes.items() if isinstance(node, spaces.Tuple)),
        )

    @cached_property
    def is_composite(self) -> bool:
        return bool(self.parts[0].path)

    @cached_property
    def is_staged(self) -> bool:
        """Or else one layer gives all its logits."""
        first = self.parts[0]
        return self.is_composite or first.joint or first.distinct or any(first.picks)

    @cached_property
    def has_dependent_masks(self) -> bool:
        return any(part.given or part.joint or part.distinct for part in self.parts)

    @cached_property
    def keys(self) -> dict[KeyPath, list[Any]]:
        """Of each Dict and Tuple in the space."""
        found: dict[KeyPath, dict[Any, None]] = {}
        for part in self.parts:
            for depth, key in enumerate(part.path):
                found.setdefault(part.path[:depth], {})[key] = None
        return {path: list(keys) for path, keys in found.items()}

    @cached_property
    def choices(self) -> tuple[int, ...]:
        return tuple(size for part in self.parts for size in part.choices)

    @cached_property
    def continuous(self) -> int:
        return sum(len(part.low) for part in self.parts)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """Where each discrete axis starts in the logits."""
        return tuple(np.cumsum([0, *self.choices[:-1]]).tolist())

    @cached_property
    def columns(self) -> dict[Part, slice]:
        """Where each part lies in the network's action."""
        found, end = {}, 0
        for part in sorted(self.parts, key=lambda part: not part.choices):
            found[part] = slice(end, end := end + part.axes)
        return found

    @cached_property
    def mask_shapes(self) -> dict[Part, tuple[int, ...]]:
        sizes = {part.path: sum(part.choices) for part in self.parts}
        return {
            p: (*(sizes[path] for path in p.given), *(p.choices if p.joint else [sizes[p.path]]))
            for p in self.parts
            if p.choices
        }

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """A part's axes are chosen at once, unless they share a mask or pick rows."""
        stages: list[Stage] = []
        firsts: dict[KeyPath, int] = {}
        for part in self.parts:
            firsts[part.path], given = len(stages), tuple(firsts[path] for path in part.given)
            shape, picks = self.mask_shapes.get(part, ()), part.picks or ("",) * part.axes
            if part.joint:
                given += tuple(range(len(stages), len(stages) + part.axes - 1))
                stages += [
                    Stage((n,), picks=s, offset=part.offset)
                    for n, s in zip(part.choices[:-1], picks, strict=False)
                ]
                stages.append(
                    Stage(part.choices[-1:], 0, shape, given, picks[-1], offset=part.offset)
                )
            elif any(picks) or part.distinct:
                axes = zip(part.choices, picks, strict=True)
                stages += [
                    Stage(
                        (n,),
                        0,
                        (*shape[:-1], n),
                        given,
                        name,
                        part.has_mask,
                        part.offset,
                        part.distinct,
                    )
                    for n, name in axes
                ]
            else:
                stages.append(Stage(part.choices, len(part.low), shape, given, "", part.has_mask))
        return tuple(stages)

    @property
    def mask_size(self) -> int:
        return mask_size(self.stages)

    @property
    def network_space(self) -> gym.Space:
        if self.continuous:
            return spaces.Box(-np.inf, np.inf, self.network_shape, np.float32)
        if len(self.choices) == 1:
            return spaces.Discrete(self.choices[0])
        return spaces.MultiDiscrete(list(self.choices))

    @cached_property
    def network_shape(self) -> tuple[int, ...]:
        is_one_choice = len(self.choices) == 1 and not self.continuous
        return () if is_one_choice else (len(self.choices) + self.continuous,)

    def nest(self, values: Mapping[KeyPath, Any], path: KeyPath = ()) -> Any:
        """Like the space, from values by their parts' paths, with None where there is none."""
        if path not in self.keys:
            return values.get(path)
        nested = {key: self.nest(values, (*path, key)) for key in self.keys[path]}
        return tuple(nested[i] for i in range(len(nested))) if path in self.tuples else nested

    def by_part(self, flat: np.ndarray) -> dict[Part, np.ndarray]:
        """Views of [...,mask_size], each in the shape of its part's mask."""
        shapes = self.mask_shapes
        pieces = zip(shapes, cut(flat, list(map(math.prod, shapes.values()))), strict=True)
        return {part: piece.reshape(*flat.shape[:-1], *shapes[part]) for part, piece in pieces}

    def like_the_mask(self, flat: np.ndarray) -> Any:
        """For a composite action, nested and with each part's in its shape."""
        if not self.is_composite:
            return flat
        return self.nest({part.path: piece for part, piece in self.by_part(flat).items()})

    def to_env(self, action: Any) -> Any:
        return self.many_to_env(np.asarray(action)[None])[0]

    def many_to_env(self, actions: np.ndarray) -> Any:
        """A row per env in, and a sequence of the envs' own actions out."""
        actions = actions.reshape(len(actions), -1)
        if not self.is_composite:
            return self.parts[0].to_env(actions)
        paths = [part.path for part in self.columns]
        values = zip(
            *(part.to_env(actions[:, at]) for part, at in self.columns.items()), strict=True
        )
        return [self.nest(dict(zip(paths, row, strict=True))) for row in values]

    def batch_to_env(self, actions: np.ndarray) -> Any:
        """A row per env in, and the action of a vector env out."""
        actions = actions.reshape(len(actions), -1)
        parts = self.columns.items()
        return self.nest({part.path: part.batch_to_env(actions[:, at]) for part, at in parts})

    def from_env(self, action: Any) -> np.ndarray:
        """The network's action for one of the env's."""
        values: list[Any] = [part.from_env(look_up(action, part.path)) for part in self.columns]
        if any(value is None for value in values):
            raise UserError(f"{action!r:.80} is outside the action space.")
        return np.concatenate(values).reshape(self.network_shape)

    def as_input(self, actions: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As the next step's input: indices from 1, and what Boxes were given; or else zeros."""
        axes, taken = len(self.choices), taken[:, None]
        rows = np.array(actions, float).reshape(len(actions), -1)
        for part, columns in self.columns.items() if self.continuous else ():
            if not part.choices:
                given = part.to_env(rows[:, columns]).reshape(len(rows), -1)
                rows[:, columns] = part.unscaled(given).clip(-1.0, 1.0)
        indices, amounts = taken * (rows[:, :axes] + 1), taken * rows[:, axes:]
        return indices.astype(np.int32), amounts.astype(np.float32)

    def are_legal(self, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Each has a row per env."""
        if not self.choices:
            return np.ones(len(actions), bool)
        rows = np.arange(len(masks))
        if actions.ndim == 1 and actions.dtype.kind == "i":  # one axis
            return masks[rows, actions] > 0
        indices = actions.reshape(len(actions), -1)[:, : len(self.choices)].astype(np.int64)
        if self.parts[0].distinct:
            repeats = (np.diff(np.sort(indices), axis=1) == 0).any(axis=1)
            return masks[rows[:, None], indices + self.offsets].all(axis=1) & ~repeats
        if self.has_dependent_masks:
            chosen = cut(indices, [len(stage.choices) for stage in self.stages])
            options = sorted(options_of(masks, self.stages, idle="any").items())
            masks = np.concatenate([legal.after(rows, chosen) for _, legal in options], axis=1)
        return masks[rows[:, None], indices + self.offsets].all(axis=1)

    def as_drawn(self, action: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """A legal action, in which each part that had nothing to choose has its first choice."""
        if not self.has_dependent_masks:
            return action
        options, drawn = options_of(mask[None], self.stages), np.array(action)[None]
        chosen = cut(drawn, [len(stage.choices) for stage in self.stages])  # views
        for index, lookup in sorted(options.items()):
            (legal,) = lookup.after([0], [earlier.astype(np.int64) for earlier in chosen])
            for axis, flags in enumerate(cut(legal, self.stages[index].choices)):
                if not flags[int(chosen[index][0, axis])]:
                    chosen[index][0, axis] = flags.argmax()
        return drawn[0]

    def ever_legal(self, masks: np.ndarray) -> list[np.ndarray]:
        """For each discrete axis, [N,choices]: what its masks allow after some earlier choice."""
        options = options_of(masks > 0, self.stages, idle="none")
        return [
            axis
            for index, (_, legal) in sorted(options.items())
            for axis in cut(
                legal.reshape(len(masks), -1, legal.shape[-1]).any(axis=1),
                self.stages[index].choices,
            )
        ]

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """With which `choose` draws `count` actions."""
        gumbel = rng.gumbel(size=(count, sum(self.choices)))
        noise = np.concatenate([gumbel, rng.normal(size=(count, self.continuous))], axis=1)
        return noise.astype(np.float32) if self.is_staged else noise  # as the network adds it

    def choose(self, logits: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """The likeliest choice on each axis, or with `noise` a draw. Each has a row per env."""
        width = sum(self.choices)
        scores = logits if noise is None else logits[:, :width] + noise[:, :width]
        if not self.network_shape:
            return scores.argmax(axis=-1)
        chosen = [axis.argmax(axis=-1, keepdims=True) for axis in cut(scores, self.choices)]
        if self.continuous:
            mean, log_std = np.split(logits[:, width:], 2, axis=-1)
            chosen.append(mean if noise is None else mean + np.exp(log_std) * noise[:, width:])
        return np.concatenate(chosen, axis=-1)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Of the discrete axes, one after the other. Each sums to 1."""
        axes = cut(logits.astype(np.float64), self.choices)
        weights = [np.exp(axis - axis.max(axis=-1, keepdims=True)) for axis in axes]
        return np.concatenate([axis / axis.sum(axis=-1, keepdims=True) for axis in weights], -1)

    def random(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A legal action. At each stage, all choices that lead to one are equally likely."""
        return self.random_each(mask[None], rng)[0, ...]

    def random_each(self, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        options, count = options_of(masks > 0, self.stages), len(masks)
        chosen: list[np.ndarray] = []
        for index, stage in enumerate(self.stages):
            axes = []
            if stage.choices:
                legal = options[index].after(np.arange(count), chosen)
                legal = without_repeats(legal, chosen) if stage.is_distinct else legal
                axes = cut(np.where(legal, rng.gumbel(size=legal.shape), -np.inf), stage.choices)
            chosen.append(
                np.array([axis.argmax(-1) for axis in axes], np.int64).reshape(-1, count).T
            )
        amounts = [rng.uniform(-1.0, 1.0, (count, self.continuous))] if self.continuous else []
        return np.concatenate([*chosen, *amounts], axis=1).reshape(count, *self.network_shape)


def _nodes(space: gym.Space, path: KeyPath) -> Iterator[tuple[KeyPath, gym.Space]]:
    require_storable(path, "action")
    is_nest = isinstance(space, spaces.Dict | spaces.Tuple)
    if not (children(space) if is_nest else all(space.shape or ())):
        raise UserError(f"{path_name(path, 'action')} is empty: it is {space}. Take it out.")
    yield path, space
    for key, inner in children(space).items():
        yield from _nodes(inner, (*path, key))
