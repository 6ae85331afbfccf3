"""Follow an AEC env's `rewards`, to hold them against `last()` and to pay players who have left."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from masked_rnn.errors import UserError
from masked_rnn.steps.packing import check_reward

_is_near = partial(math.isclose, rel_tol=1e-5, abs_tol=1e-9)


class Ledger:
    """Of one episode."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._is_exact = True  # or else the env keeps `rewards` loosely, and they show nothing
        self._since: dict[Any, float] = defaultdict(float)  # each player's latest turn
        self._given: dict[Any, float] = {}  # at that turn
        self._gone: dict[Any, float] = {}  # with the entry that each left behind in `rewards`
        self._paid_late: dict[Any, float] = defaultdict(float)

    def after_a_move(self) -> Iterator[tuple[Any, Any]]:
        """Each player who has left and is paid, with the reward."""
        for player, reward in self._rewards().items():
            number = as_number(reward)
            if player in self._gone and player not in self._env.agents:
                if number == self._gone[player]:
                    continue
                self._gone[player] = 0.0
                self._paid_late[player] += number
                yield player, reward
            if number and (player in self._given or player in self._env.agents):
                self._since[player] += number

    def after_leaving(self, player: Any) -> None:
        rewards = self._rewards()
        self._gone[player], self._given[player] = as_number(rewards.get(player, 0.0)), 0.0
        self._is_exact &= not any(map(as_number, rewards.values()))  # they may be old or new

    def at_a_turn(self, player: Any, reward: Any) -> Any:
        """`reward` is from `last()`. Gives what of it is still to pay."""
        given, since = as_number(reward), self._since.pop(player, 0.0)
        before, self._given[player] = self._given.get(player, 0.0), given
        self._gone.pop(player, None)
        paid = self._paid_late.pop(player, 0.0)
        if _is_near(given, since):
            return given - paid if paid else reward
        if self._is_exact and not paid:
            found = (
                f"last() gives {player} a reward of {given:g}, but since its previous turn "
                f"env.rewards has paid it {since:g}."
            )
            if _is_near(given, before + since):
                raise UserError(
                    f"{found} The env never clears _cumulative_rewards, so each reward would count "
                    "again at every later turn. In step(), before the turn passes on and before "
                    "_accumulate_rewards(), set self._cumulative_rewards[self.agent_selection] = 0."
                )
            if not (given or self._held(player)):
                raise UserError(
                    f"{found} In step(), set _cumulative_rewards to 0 for the player who moves and "
                    "no other, then fill self.rewards anew, and call self._accumulate_rewards()."
                )
        self._is_exact = False
        return reward

    def owed(self, player: Any) -> Any:
        """PettingZoo's `parallel_to_aec` leaves a paid reward in place until the round is over."""
        return self._since[player] if self._is_exact else self._held(player)

    def _held(self, player: Any) -> Any:
        return getattr(self._env, "_cumulative_rewards", {}).get(player, 0.0)

    def _rewards(self) -> Mapping[Any, Any]:
        return getattr(self._env, "rewards", {})


def as_number(reward: Any) -> float:
    """What is no number is reported when it is paid."""
    try:
        return check_reward(reward)
    except UserError:
        return math.nan
