"""One copy of a game, with a seat for each player who is in it."""

import time
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from masked_rnn.envs.context import FIRST, Place
from masked_rnn.envs.game_libraries import is_game
from masked_rnn.envs.guarded import GuardedEnv
from masked_rnn.envs.loading import make_as_it_is, with_own_wrapper
from masked_rnn.envs.seat import Seat
from masked_rnn.envs.tuple_games import count_places
from masked_rnn.envs.watchdog import calls_the_env
from masked_rnn.errors import (
    FAILURES,
    EmptyMaskError,
    EnvError,
    Report,
    UserError,
    env_failed,
    raise_fault,
)
from masked_rnn.settings import Settings
from masked_rnn.steps.figures import Figures
from masked_rnn.steps.masks import MaskJudge
from masked_rnn.steps.packing import Observation, check_reward

from .ledger import as_number
from .roles import Cast, Role
from .turns import Game, Turn, as_game

_MOST_EMPTY_EPISODES = 100
_LEAST_DISCOUNT = 0.01  # for which a finished player's last decision waits


class Lineup(NamedTuple):
    """Who chooses for whom in an episode. `us` and `them` are each a `Player`."""

    us: Any
    them: Any = None
    ours: Collection[str] | None = None  # None is everyone

    def has(self, player: str) -> bool:
        return self.ours is None or player in self.ours


class GameSeat(Seat):
    """It lasts from a player's first turn until that player is finished."""

    player: str
    taken: Any = None  # the network's latest action
    action: Any = None  # the same, for the env
    picked_sets: Observation = {}
    discounted = 0.0  # the sum of its rewards so far
    last_round = 0.0  # once it is finished

    def __init__(self, table: "Table", key: Any, role: Role) -> None:
        self.table, self.key, self.player = table, key, str(key)
        self.settings, self.rng = table.settings, table.rng
        self.cast_as, self.role, self.env = role, role.index, role.view
        self.layout, self.leaves, self.masks = role.layout, role.leaves, role.masks
        self.is_ours = table.lineup.has(self.player)
        if table.is_unmasked and role.layout.actions.choices:
            self.judge = MaskJudge(self.settings.env, role.layout.actions, role.view)

    def take(self, turn: Turn) -> None:
        self.observation, self.info = turn.observation, turn.info
        self.terminated = bool(turn.terminated)
        self.truncated = not self.terminated and bool(turn.truncated)
        self._copy_reward(turn.reward)
        if self.steps:
            self.discounted = self.table.gamma * self.discounted + self.reward
        self._copy_mask()
        if self.cast_as.may_lack_masks and not (self.terminated or self.truncated):
            self.cast_as.watch_masks(self)
        # With no last observation, a truncation bootstraps from what the player saw before.
        if not (self.terminated or (self.truncated and turn.observation is None)):
            self._copy_arrays()

    def add(self, reward: float) -> None:
        """To that of its latest decision."""
        self.reward += reward
        self.discounted += reward * bool(self.steps)

    def stop(self, terminated: bool) -> None:
        """At a turn that it will not play."""
        self.terminated, self.truncated = terminated, not terminated
        self._copy_mask()

    def report(self, fault: UserError) -> None:
        self.table.report(fault, f", for {self.player}")


class Table(GuardedEnv):
    """A step is one decision of one player. Set `lineup` and `rng` before `restart`."""

    seconds = 0.0  # that the env's steps have taken

    env: Game
    lineup: Lineup
    rng: np.random.Generator
    due: list[GameSeat]
    left: list[GameSeat]  # those that have just finished, with their last reward whole

    def __init__(
        self, settings: Settings, cast: Cast, report: Report = raise_fault, place: Place = FIRST
    ) -> None:
        super().__init__(settings, report, place)
        self._cast, self.gamma = cast, settings.gamma
        self.is_unmasked = settings.env.mask == "none"
        self._may_run_out = settings.env.empty_mask == "end_episode"
        self._make()

    @calls_the_env("step()")
    def advance(self) -> None:
        """Plays the `action` of each seat that is due. Renews `due` and `left`."""
        actions = {seat.key: seat.action for seat in self.due}
        self.steps += len(actions)
        self._rounds += len(actions) / len(self.seats)
        self.due, self.left = [], []
        for key in [key for key in self._unpaid if self._discount(key) < _LEAST_DISCOUNT]:
            self.left.append(self._unpaid.pop(key))
        try:
            began = time.perf_counter()
            self._take(self.env.step(actions), actions)
            self.seconds += time.perf_counter() - began
            if self.due and self._is_out_of_time():
                self.was_cut = self.steps < self._limit
                self._stop(terminated=False)
        except EnvError as fault:
            self.survive(fault)
            self.was_dropped = True
            self._stop(terminated=False)

    def figures(self) -> Figures:
        """Of the episode that has ended. The return is the mean of our players who took part."""
        ours = [total for player, total in self.returns.items() if self.lineup.has(player)]
        mean = sum(ours) / len(ours) if ours else None
        return {
            "return": mean,
            "length": self.steps,
            "dead_end": self.is_dead_end,
        } | self._last_info

    def totals(self) -> dict[str, float]:
        """The returns so far, with what those who wait have earned since their turn."""
        waiting = set(self.seats.values()).difference(self.due)
        return self.returns | {
            seat.player: self.returns[seat.player] + as_number(self.env.owed(seat.key))
            for seat in waiting
        }

    @calls_the_env("constructor")
    def _make(self) -> None:
        env = make_as_it_is(self.settings.env, self.place)
        if not (is_game(env) or count_places(env)):
            raise UserError(
                f"{self.settings.env.id!r} has one player, and the policy is for a game."
            )
        self._hold(as_game(with_own_wrapper(env, self.settings)))

    @calls_the_env("reset()")
    def _reset(self, seed: int | None) -> None:
        for _ in range(_MOST_EMPTY_EPISODES):
            self.seats: dict[Any, GameSeat] = {}
            self._unpaid: dict[Any, GameSeat] = {}  # finished, in a game that may pay them yet
            self._rounds, self.is_dead_end = 0.0, False
            self.due, self.left = [], []
            self.returns: dict[str, float] = {}
            self.illegal_actions: float = 0  # of our players; NaN if that cannot be known
            self._last_info: Figures = {}
            self._take(self.env.reset(seed), None)
            if self.due:
                return
            seed = None
        raise UserError(
            f"{_MOST_EMPTY_EPISODES} episodes in a row ended before anyone had a turn. reset() must "
            "leave a player who is due, and has a legal action."
        )

    def _take(self, turns: Iterator[Turn], actions: dict[Any, Any] | None) -> None:
        try:
            for turn in turns:
                self._serve(turn)
        except UserError:
            raise
        except FAILURES as error:
            what = f"The env's step({actions}) failed at step {self.steps} of an episode."
            raise env_failed(what if actions else "The env's reset() failed.", error) from error
        may_run_out = self._may_run_out and not self._is_out_of_time()
        for seat in filter(_has_no_choice, self.due) if may_run_out else ():
            self.is_dead_end = True
            seat.add(self.settings.env.dead_end_reward)
            self.returns[seat.player] += self.settings.env.dead_end_reward
        if self.is_dead_end or not self.due:
            self._stop(terminated=True)

    def _is_out_of_time(self) -> bool:
        return self.steps >= min(self._limit, self.cut_at)

    def _serve(self, turn: Turn) -> None:
        key, is_finished = turn.player, turn.terminated or turn.truncated
        is_new = key not in self.seats
        if is_new and is_finished:  # before its first move, or once more
            try:
                return self._pay(key, check_reward(turn.reward), is_seated=False)
            except UserError as fault:
                return self.report(fault, f", for {key}")
        if is_new:
            role = self._cast.role_of(self.env, key, (turn.observation, turn.info))
            self.seats[key] = GameSeat(self, key, role)
        (seat := self.seats[key]).take(turn)
        self._pay(key, seat.reward, is_seated=not is_new)
        if is_new and key in self._unpaid:
            self.left.append(self._unpaid.pop(key))
        if is_finished:
            self._see_off(seat)
        else:
            self.due.append(seat)

    def _pay(self, key: Any, reward: float, is_seated: bool) -> None:
        """A reward after a player's end goes to its last decision."""
        player = str(key)
        if reward and not is_seated and player in self.returns:
            self._cast.pays_late = True
            if key in self._unpaid:
                self._unpaid[key].add(self._discount(key) * reward)
        self.returns[player] = self.returns.get(player, 0.0) + reward

    def _discount(self, key: Any) -> float:
        """As if it had played on. Or else it would pay to leave, and get at once what others wait for."""
        return float(self.gamma ** (self._rounds - self._unpaid[key].last_round))

    def _see_off(self, seat: GameSeat) -> None:
        del self.seats[seat.key]
        if self._cast.pays_late:
            self._unpaid[seat.key], seat.last_round = seat, self._rounds
        else:
            self.left.append(seat)
        if seat.is_ours and seat.last_info:
            known = {name: value for name, value in seat.last_info.items() if value is not None}
            self._last_info = seat.last_info | self._last_info | known

    def _stop(self, terminated: bool) -> None:
        """Ends the episode for all who are still seated."""
        for seat in self.due:
            seat.stop(terminated)
            self._see_off(seat)
        self.due = []
        for key, seat in list(self.seats.items()):
            reward = 0.0 if self.was_dropped else self.env.owed(key)
            self._serve(Turn(key, None, reward, terminated, not terminated, seat.info))
        self.left += self._unpaid.values()
        self._unpaid = {}
        if not self.was_dropped:
            self._failures_in_a_row = 0


def _has_no_choice(seat: GameSeat) -> bool:
    faults: list[UserError] = []
    seat.masks.check([seat.mask], lambda fault, row: faults.append(fault))
    return any(isinstance(fault, EmptyMaskError) for fault in faults)
