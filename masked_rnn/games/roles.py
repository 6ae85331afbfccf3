"""Which role each player has. Players with equal spaces share one, and with it a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from masked_rnn.envs.layout import layout_of
from masked_rnn.errors import FAILURES, MaskError, UserError, env_failed
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.leaves import ABSENT, as_path, changed, children, look_up
from masked_rnn.spec import SEAT
from masked_rnn.steps.mask_names import suggests_a_mask
from masked_rnn.steps.masks import MaskReader
from masked_rnn.steps.packing import Observation, Packer
from masked_rnn.steps.ragged import with_fixed_rows
from masked_rnn.steps.statistics import StatisticsRecorder

from .turns import Game, OpenSpiel

_USUAL_KEYS = ("observation", "observations")  # PettingZoo's, and RLlib's


@dataclass
class View:
    """A player as the code for one player takes an env: its spaces, and its first turn."""

    observation_space: Space
    action_space: Space
    first: tuple[Any, Any] = None, None

    def reset(self, seed: int | None = None) -> tuple[Any, Any]:
        return self.first


class Role:
    def __init__(self, index: int, layout: Layout, view: View, settings: Settings) -> None:
        self.index, self.layout, self.view, self.leaves = index, layout, view, layout.leaves
        self.settings = settings
        self.masks = MaskReader(settings.env, layout.actions, view, layout.needs_mask)
        self.recorder = StatisticsRecorder(layout)
        self.final_returns: list[float] = []  # discounted, and not yet recorded
        self._packer = Packer(layout, [view.observation_space] * settings.env.check_bounds)
        is_read = layout.actions.choices and settings.env.mask == "auto"
        self.may_lack_masks = bool(is_read) and not layout.needs_mask
        self._turns: dict[bool, str] = {}  # the first with a mask, and the first without

    def watch_masks(self, seat: Any, by_any_name: bool = False) -> None:
        """A role may go without masks, but not at some turns only."""
        given = seat.observation, seat.info
        has_one = self.masks.as_given(*given) is not ABSENT
        has_one = has_one or (by_any_name and suggests_a_mask(*given))
        if has_one not in self._turns:
            steps = seat.table.steps
            when = f"at step {steps}" if steps else "after reset()"
            self._turns[has_one] = f"{seat.player} {when}"
            if len(self._turns) == 2:
                seat.report(
                    MaskError(
                        f"The env gives an action mask for {self._turns[True]}, but none for "
                        f"{self._turns[False]}. Give one under env.mask_key at every turn, with "
                        'all ones where all is legal, or set env.mask = "none" to train unmasked.',
                        topic="missing",
                    )
                )

    def pack(self, seats: Sequence[Any], masks: np.ndarray) -> Observation:
        """A row for each seat, from nothing but what that seat was given."""
        packed = self._packer.pack(
            [seat.arrays for seat in seats],
            masks,
            [seat.taken for seat in seats],
            np.array([seat.reward for seat in seats]),
            lambda fault, row: seats[row].report(fault),
            [seat.picked_sets for seat in seats],
        )
        if self.layout.knows_seat:
            packed[SEAT] = np.array([[self.layout.seat_of(s.player)] for s in seats], np.int32)
        for seat, picked in zip(seats, self._packer.picked_sets(packed), strict=False):
            seat.picked_sets = picked
        return with_fixed_rows(packed, self.layout.ragged, self.settings.env.max_rows)

    def record(self, seats: Sequence[Any], packed: Observation) -> None:
        returns = [seat.discounted for seat in seats if seat.steps] + self.final_returns
        self.recorder.record(packed, np.array(returns))
        self.final_returns = []


class Cast:
    """With a `layout`, each player must fit one of its roles. Without, roles are found in play."""

    pays_late = False  # whether the game has been seen to pay a player after its end

    def __init__(self, settings: Settings, layout: Layout | None = None) -> None:
        self._settings, self._layout = settings, layout
        self.roles: dict[int, Role] = {}
        self.by_player: dict[Any, Role] = {}

    def role_of(self, game: Game, player: Any, first: tuple[Any, Any] = (None, None)) -> Role:
        """`first` is the player's observation and info, if it has had a turn."""
        if player not in self.by_player:
            view = View(*_spaces(game, player), first)
            try:
                self.by_player[player] = self._find(game, str(player), view)
            except UserError as fault:
                raise fault.within(f"For {player}") from fault
        return self.by_player[player]

    def _find(self, game: Game, name: str, view: View) -> Role:
        stored = dict(enumerate(self._layout.roles)) if self._layout else {}
        named = {index: role for index, role in stored.items() if name in role.players}
        for role in self.roles.values():
            is_alike = vars(role.view) | {"first": None} == vars(view) | {"first": None}
            if is_alike and (role.index in named or not named):
                return role
        settings = _fitted_keys(self._settings, game, view.observation_space)
        env: Any = view
        if not stored:
            layout = changed(layout_of(env, settings), needs_mask=_has_mask(view, settings))
            return self._add(len(self.roles), layout, view, settings)
        faults = []
        for index, layout in (named or stored).items():
            try:
                live = changed(layout_of(env, settings, layout), players=layout.players)
                return self._add(index, layout.fitted_to(live), view, settings)
            except UserError as fault:
                faults.append(fault)
        if named:
            raise faults[0]
        raise UserError(
            "Its spaces are unlike those of every player known at the start of training. List it "
            "in the env's possible_agents."
        )

    def _add(self, index: int, layout: Layout, view: View, settings: Settings) -> Role:
        return self.roles.setdefault(index, Role(index, layout, view, settings))


def first_views(game: Game) -> list[View]:
    """Of the players who are due after a reset, and then of the others. Empty if nobody is due."""
    try:
        due = [turn for turn in game.reset(0) if not (turn.terminated or turn.truncated)]
    except UserError:
        raise
    except FAILURES as error:
        raise env_failed("The env's reset() failed.", error) from error
    firsts = {turn.player: (turn.observation, turn.info) for turn in due}
    players = dict.fromkeys([*firsts, *game.players] if due else ())
    return [View(*_spaces(game, player), firsts.get(player, (None, None))) for player in players]


def _spaces(game: Game, player: Any) -> tuple[Space, Space]:
    try:
        found = game.spaces(player)
    except FAILURES as error:
        raise env_failed(f"The env gives no spaces for {player}.", error) from error
    if not all(isinstance(space, Space) for space in found):
        raise UserError(f"The spaces of {player} must come from gymnasium.spaces, unlike {found}.")
    return found


def _has_mask(view: View, settings: Settings) -> bool:
    """Or else masks are optional, as they are in PettingZoo."""
    path = as_path(settings.env.mask_key)
    is_there = any(look_up(holder, path) is not ABSENT for holder in view.first)
    return settings.env.mask != "auto" or is_there or suggests_a_mask(*view.first)


def _fitted_keys(settings: Settings, game: Game, space: Space) -> Settings:
    """Without the keys that only other players' observations have."""
    env, own = settings.env, children(space)
    others = {key for player in game.players for key in children(_spaces(game, player)[0])}

    def kept(keys: Sequence[Any]) -> list[Any]:
        return [key for key in keys if as_path(key)[0] in own or as_path(key)[0] not in others]

    main = env.obs_key
    if isinstance(space, spaces.Dict) and main in _USUAL_KEYS and main not in own:
        main = next((key for key in _USUAL_KEYS if key in own), main)
    main, *branches = dict.fromkeys(kept([main, *env.branch_keys]) or [main])
    keys = {"obs_key": main, "branch_keys": branches, "critic_keys": kept(env.critic_keys)}
    if isinstance(game, OpenSpiel) and env.channels_first == {}:
        keys["channels_first"] = game.env.observation_tensor_layout().name == "CHW"
    return settings.model_copy(update={"env": env.model_copy(update=keys)})
