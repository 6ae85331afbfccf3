"""Step all rows of a vector env, in any of its reset modes, with no loop over them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from masked_rnn.errors import FAILURES, EmptyMaskError, EnvError, UserError, env_failed
from masked_rnn.spaces.leaves import changed
from masked_rnn.steps.bounds import LARGEST
from masked_rnn.steps.copying import copy_array
from masked_rnn.steps.figures import Figures, read_info
from masked_rnn.steps.packing import check_reward

from .canonical import CanonicalEnv
from .seeds import another_seed
from .ticks import MOST_DEAD_STARTS, Rows, Tick
from .vector_api import VectorAPI, row_of
from .vector_masks import VectorMasks
from .watchdog import calls_the_env


class Vector(Rows):
    def __init__(self, owner: CanonicalEnv) -> None:
        """`owner` holds the env as a `FirstRow`, and makes it anew if it fails."""
        self._owner, self.settings, self.layout = owner, owner.settings, owner.layout
        self._limit = self.settings.env.max_episode_steps or np.inf
        self._connect()
        self.steps, self._nobody = np.zeros(self.size, int), np.zeros(self.size, bool)
        self._batched = [changed(a, shape=(self.size, *a.shape)) for a in self.layout.leaves]
        self._has_failed, self._restarts = False, owner.restarts
        self._seeds: Sequence[int | None] = ()

    def reset(self, seeds: Sequence[int | None]) -> Tick:
        while True:
            try:
                if self._has_failed:
                    self._owner.restart()
                    self._connect()
                    self._has_failed, count = False, self._owner.restarts
                    seeds = [
                        another_seed(row if seed is None else seed, count)
                        for row, seed in enumerate(self._seeds)
                    ]
                else:
                    self._seeds = seeds
                return self._start(seeds)
            except EnvError as fault:
                self._survive(fault)

    def step(self, actions: np.ndarray) -> Tick:
        if self._has_failed:
            return self.reset(self._seeds)
        try:
            self._tick = self._advance(actions)
        except EnvError as fault:
            self._survive(fault)
            # The last good arrays stand, so that the steps before bootstrap from their value.
            before, nobody = self._tick, self._nobody
            self._tick = Tick(
                before.arrays,
                before.masks,
                np.zeros(self.size),
                ~before.done,
                nobody,
                ~nobody,
                {},
                self._new_restarts(),
            )
        return self._tick

    def own_masks(self, masks: np.ndarray) -> np.ndarray | None:
        return self._own if self._judge else masks

    def report(self, fault: UserError, row: int) -> None:
        self._owner.steps = int(self.steps[row])
        self._owner.report(fault)

    def as_given(self, row: int) -> tuple[Any, dict]:
        """Its latest observation and info, for a rule."""
        observation, info = self._after_reset if self._was_reset[row] else self._after_step
        return row_of(observation, row), self._vector.info_of(info, row)

    def _connect(self) -> None:
        env, settings, actions = self._owner.env, self.settings.env, self.layout.actions
        self._vector: VectorAPI = env.vector
        self.size, self.spaces = self._vector.size, [env.observation_space]
        self._masks, self._judge = VectorMasks(settings, actions, self._vector), None
        if self._owner.judge:
            self._owner.restart()  # which tells whether the env has a mask of its own
            if self._owner.judge.legal is None or self._owner.judge.has_found_one:
                self._judge = VectorMasks(self._owner.judge.settings, actions, self._vector)
        self._own: np.ndarray | None = np.ones((self.size, actions.mask_size), bool)

    def _survive(self, fault: EnvError) -> None:
        self._owner.survive(fault)
        self._has_failed = True

    def _new_restarts(self) -> int:
        before, self._restarts = self._restarts, self._owner.restarts
        return self._restarts - before

    def _start(self, seeds: Sequence[int | None]) -> Tick:
        self.steps[:], self._was_reset, nobody = 0, ~self._nobody, self._nobody
        self._after_reset = observation, info = self._call("reset()", self._vector.reset, seeds)
        arrays = self._copy(observation)
        masks, stuck = self._read_masks(observation, info, ~nobody)
        self._reset_rows(stuck, arrays, masks)
        self._tick = Tick(
            arrays, masks, np.zeros(self.size), nobody, nobody, nobody, {}, self._new_restarts()
        )
        return self._tick

    def _advance(self, actions: np.ndarray) -> Tick:
        vector, stepped = self._vector, ~self._tick.done
        given = self._call("step()", vector.step, self.layout.actions.batch_to_env(actions))
        observation, rewards, terminated, truncated, info = given
        self._after_step, self._was_reset = (observation, info), self._nobody
        self.steps = stepped * (self.steps + 1)
        rewards, terminated = self._checked(np.where(stepped, rewards, 0.0)), terminated & stepped
        by_env = terminated | (truncated & stepped)
        ended = by_env | (self.steps >= self._limit)
        is_new = by_env if vector.mode is AutoresetMode.SAME_STEP else self._nobody
        arrays = self._copy(observation)
        masks, stuck = self._read_masks(observation, info, ~ended | is_new)
        if not (ended.any() or stuck.any()):
            return Tick(arrays, masks, rewards, stepped, terminated, ended, {})

        dead_ends = stuck & stepped & ~is_new
        rewards += self.settings.env.dead_end_reward * dead_ends
        terminated, ended = terminated | dead_ends, ended | dead_ends
        done = by_env if vector.mode is AutoresetMode.NEXT_STEP else self._nobody
        renewed, last = ended & ~done, None
        if (rows := np.flatnonzero(renewed & ~terminated)).size:
            last = [array[rows] for array in arrays]
            if is_new[rows].any():
                self._put_finals(
                    last,
                    np.flatnonzero(is_new[rows]),
                    vector.final_observations(info, rows[is_new[rows]]),
                )
        endings = {
            row: self._ending(row, info, is_new[row], dead_ends[row])
            for row in np.flatnonzero(ended).tolist()
        }
        self.steps[renewed] = 0
        self._reset_rows((renewed & ~is_new) | stuck, arrays, masks)
        self._owner.has_finished_an_episode()
        return Tick(
            arrays,
            masks,
            rewards,
            stepped,
            terminated,
            done,
            endings,
            0,
            renewed if renewed.any() else None,
            last,
        )

    def _ending(self, row: int, info: Any, is_new: bool, is_dead_end: bool) -> Figures:
        figures = {"length": int(self.steps[row]), "dead_end": bool(is_dead_end)}
        if not (paths := self.settings.env.info_paths):
            return figures
        info_of = self._vector.final_info_of if is_new else self._vector.info_of
        return figures | read_info(info_of(info, row), paths)

    def _put_finals(self, last: list[np.ndarray], places: np.ndarray, finals: list[Any]) -> None:
        for column, leaf in enumerate(self.layout.leaves):
            last[column] = _with_rows(
                last[column], places, np.array([copy_array(x, leaf) for x in finals])
            )

    def _reset_rows(self, flags: np.ndarray, arrays: list[np.ndarray], masks: np.ndarray) -> None:
        """It renews those rows of `arrays` and `masks`."""
        for attempt in range(MOST_DEAD_STARTS + 1):
            if not flags.any():
                return
            self._after_reset = observation, info = self._call(
                "reset()", self._vector.reset_rows, flags
            )
            self._was_reset = self._was_reset | flags
            for column, array in enumerate(self._copy(observation)):
                arrays[column] = _with_rows(arrays[column], flags, array[flags])
            new, stuck = self._read_masks(observation, info, flags, attempt < MOST_DEAD_STARTS)
            masks[flags], flags = new[flags], stuck

    def _read_masks(
        self, observation: Any, info: Any, due: np.ndarray, may_end: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the rows whose episodes must end for want of a legal action."""
        stuck = np.zeros(self.size, bool)

        def report(fault: UserError, row: int) -> None:
            ends = self.settings.env.empty_mask == "end_episode" and isinstance(
                fault, EmptyMaskError
            )
            if ends and not self._vector.resets_rows:
                raise cannot_reset_rows('A mask is empty, and env.empty_mask = "end_episode"')
            if ends and may_end:
                stuck[row] = True
            else:
                self.report(fault, row)

        name = f"{self.settings.env.mask_attribute}()"
        masks = self._masks.check(
            self._call(name, self._masks.of_rows, observation, info, due), report
        )
        if self._judge and (own := self._own) is not None:
            self._own = None
            with suppress(*FAILURES):  # a broken mask may be the very reason why it is turned off
                found = self._judge.check(self._judge.of_rows(observation, info, due))
                self._own = np.where(due[:, None], found, own)
        return masks, stuck

    def _copy(self, observation: Any) -> list[np.ndarray]:
        return [copy_array(observation, leaf) for leaf in self._batched]

    def _checked(self, rewards: np.ndarray) -> np.ndarray:
        if not np.abs(rewards).max() <= LARGEST:
            row = int(np.flatnonzero(~(np.abs(rewards) <= LARGEST))[0])
            try:
                check_reward(rewards[row])
            except UserError as fault:
                self.report(fault, row)
        return rewards

    @calls_the_env("reset() or step()")
    def _call(self, name: str, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return method(*arguments)
        except UserError:
            raise
        except FAILURES as error:
            raise env_failed(f"The vector env's {name} failed.", error) from error


def cannot_reset_rows(what: str) -> UserError:
    return UserError(
        f"{what} needs to reset one row of the vector env. End those episodes in the env itself, or "
        'give it the autoreset mode DISABLED, with reset(options={"reset_mask": ...}).'
    )


def _with_rows(array: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """In a type that holds both."""
    array = array.astype(np.result_type(array, values), copy=False)
    array[rows] = values
    return array
