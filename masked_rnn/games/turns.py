"""PettingZoo's, RLlib's, Gymnasium's and OpenSpiel's games, each as a stream of turns."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from masked_rnn.envs.conventions import modernised
from masked_rnn.envs.game_libraries import is_game, seeded_open_spiel
from masked_rnn.envs.tuple_games import count_places, has_one_each, own_info
from masked_rnn.errors import UserError, some_of, warn_once
from masked_rnn.spaces.actions import Actions
from masked_rnn.steps.packing import check_reward

from .ledger import Ledger

_MOST_IDLE_STEPS = 100_000
_NO_PLAYERS = {"__all__", "__common__"}  # RLlib's keys
_FROM_RESET = ("observations", "infos")
_FROM_STEP = ("observations", "rewards", "terminateds", "truncateds", "infos")


class Turn(NamedTuple):
    """A player is due to act, or else is finished. One who is paid after that is finished again."""

    player: Any
    observation: Any  # a finished player's may be None
    reward: Any  # all since this player last acted, whoever's turn it was
    terminated: bool
    truncated: bool
    info: Any


class Game:
    """Once `reset` or `step` has named nobody who is due, the episode is over."""

    def __init__(self, env: Any) -> None:
        self.env = self.unwrapped = env
        self.metadata = getattr(env, "metadata", None)
        self.render_mode = getattr(env, "render_mode", None)

    @property
    def players(self) -> list[Any]:
        """Those that it declares. Others may join."""
        return list(getattr(self.env, "possible_agents", ()))

    def spaces(self, player: Any) -> tuple[Space, Space]:
        """Of observations and of actions."""
        return self.env.observation_space(player), self.env.action_space(player)

    def reset(self, seed: int | None) -> Iterator[Turn]:
        raise NotImplementedError

    def step(self, actions: dict[Any, Any]) -> Iterator[Turn]:
        raise NotImplementedError

    def owed(self, player: Any) -> Any:
        """The reward that a waiting player's next turn would bring so far."""
        raise NotImplementedError

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def as_game(env: Any) -> Game:
    """By their methods, so that no library is needed but the env's own."""
    if hasattr(env, "new_initial_state"):
        return OpenSpiel(env)
    if count_places(env) and not is_game(env):
        return _InTuples(env)
    if not callable(getattr(env, "observation_space", None)):
        return _RLlib(env)
    return _OneByOne(env) if hasattr(env, "last") else _Parallel(env)


class _OneByOne(Game):
    """PettingZoo's AEC API."""

    def reset(self, seed: int | None) -> Iterator[Turn]:
        self.env.reset(seed=seed)
        self._ledger = Ledger(self.env)
        yield from self._turns()

    def step(self, actions: dict[Any, Any]) -> Iterator[Turn]:
        self.env.step(*actions.values())
        for player, reward in self._ledger.after_a_move():
            yield Turn(player, None, reward, True, False, {})
        yield from self._turns()

    def owed(self, player: Any) -> Any:
        return self._ledger.owed(player)

    def _turns(self) -> Iterator[Turn]:
        env, finished = self.env, set()
        while env.agents:
            player, (observation, reward, *rest) = env.agent_selection, env.last()
            turn = Turn(player, observation, self._ledger.at_a_turn(player, reward), *rest)
            if not (turn.terminated or turn.truncated):
                yield turn
                return
            if turn.player in finished:
                raise UserError(
                    f"{turn.player} is finished, but step(None) leaves it in env.agents. Begin the "
                    "env's step() with self._was_dead_step(action) for such a player."
                )
            finished.add(turn.player)
            yield turn
            env.step(None)
            self._ledger.after_leaving(player)


class _InDicts(Game):
    """Its `step` gives five dicts by player."""

    _has_paid_a_stranger = False

    def reset(self, seed: int | None) -> Iterator[Turn]:
        self._owed: dict[Any, float] = defaultdict(float)
        self._playing: dict[Any, None] = {}  # in order, unlike a set
        self._declared = set(self.players)  # for speed; an episode may add to them
        self._gone: set[Any] = set()
        observations, infos = _dicts(self.env.reset(seed=seed), "reset", _FROM_RESET)
        yield from self._turns(observations, {}, {}, {}, infos)

    def step(self, actions: dict[Any, Any]) -> Iterator[Turn]:
        yield from self._turns(*_dicts(self.env.step(actions), "step", _FROM_STEP))

    def owed(self, player: Any) -> Any:
        return self._owed[player]

    def _due(self, observations: Mapping[Any, Any]) -> list[Any]:
        """Unless they are finished. The dicts may hold keys that are no players."""
        raise NotImplementedError

    def _ending(self, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        """Whether the whole episode is terminated, and whether truncated."""
        raise NotImplementedError

    def _turns(
        self, observations: Any, rewards: Any, terminated: Any, truncated: Any, infos: Any
    ) -> Iterator[Turn]:
        due, infos = dict.fromkeys(self._due(observations)), infos or {}
        self._playing |= due
        self._credit(rewards)
        for player in rewards if self._gone else ():
            if player in self._gone and player not in self._playing and self._owed[player]:
                yield Turn(player, None, self._owed.pop(player), True, False, {})
        all_terminated, all_truncated = self._ending(terminated, truncated)
        absent = self.players if all_terminated or all_truncated else ()
        for player in self._playing | dict.fromkeys(absent):
            is_truncated = bool(all_truncated or truncated.get(player))
            is_terminated = bool(terminated.get(player) or all_terminated)
            if is_terminated or is_truncated:
                if player not in self._playing and not self._owed[player]:
                    continue
                self._playing.pop(player, None)
                self._gone.add(player)
            elif player not in due:
                continue
            reward, info = self._owed.pop(player, 0.0), infos.get(player, {})
            yield Turn(player, observations.get(player), reward, is_terminated, is_truncated, info)

    def _credit(self, rewards: Mapping[Any, Any]) -> None:
        strangers = []
        for key, reward in rewards.items():
            is_known = key in self._playing or key in self._declared or key in self._gone
            if is_known or key in self.players:
                try:
                    self._owed[key] += check_reward(reward)
                except UserError as fault:
                    raise fault.within(f"For {key}") from None
            elif key not in _NO_PLAYERS and np.any(reward):
                strangers.append(repr(key))
        if strangers and not self._has_paid_a_stranger:
            self._has_paid_a_stranger = True
            warn_once(
                f"The env's reward for {some_of(sorted(strangers))} is left out: no such player is "
                "in the game."
            )


def _dicts(result: Any, method: str, names: tuple[str, ...]) -> Any:
    parts = result if isinstance(result, (tuple, list)) else [result]
    if len(parts) == len(names):
        for part in (*parts[:-1], parts[-1] or {}):
            if not isinstance(part, (dict, Mapping)):  # the first is much quicker to tell
                break
        else:
            return result
    raise UserError(
        f"A game's {method}() must return a dict by player for each of {', '.join(names)}. This "
        f"one returned {', '.join(type(part).__name__ for part in parts)}."
    )


class _Parallel(_InDicts):
    def _due(self, observations: Mapping[Any, Any]) -> list[Any]:
        return list(self.env.agents)

    def _ending(self, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        if self.env.agents:
            return False, False
        is_truncated = any(truncated.get(player) for player in self._playing)
        return not is_truncated, is_truncated


class _RLlib(_InDicts):
    """Whoever gets an observation is due."""

    def spaces(self, player: Any) -> tuple[Space, Space]:
        if hasattr(self.env, "get_observation_space"):
            return self.env.get_observation_space(player), self.env.get_action_space(player)
        return self.env.observation_spaces[player], self.env.action_spaces[player]

    def _due(self, observations: Mapping[Any, Any]) -> list[Any]:
        return [key for key in observations if key not in _NO_PLAYERS]

    def _ending(self, terminated: Any, truncated: Any) -> tuple[bool, bool]:
        self._is_over = bool(terminated.get("__all__") or truncated.get("__all__"))
        return bool(terminated.get("__all__")), bool(truncated.get("__all__"))

    def _turns(self, *result: Any) -> Iterator[Turn]:
        """Time may pass with nobody due. As in RLlib, it is over once all who came are finished."""
        for _ in range(_MOST_IDLE_STEPS):
            turn = None
            for turn in super()._turns(*result):
                yield turn
            is_anyone_due = not self._playing.keys().isdisjoint(result[0])
            if is_anyone_due or self._is_over or (turn and not self._playing):
                return
            result = _dicts(self.env.step({}), "step", _FROM_STEP)
        raise UserError(
            f"For {_MOST_IDLE_STEPS:,} steps the env has given no observation, and has not ended "
            'the episode. Set terminateds["__all__"] at its end.'
        )


class _InTuples(Game):
    """Gymnasium's API, with a place for each player in the spaces and the rewards."""

    def __init__(self, env: Any) -> None:
        super().__init__(modernised(env))
        self._names = [f"player_{place}" for place in range(count_places(env))]

    @property
    def players(self) -> list[Any]:
        return self._names

    def spaces(self, player: Any) -> tuple[Space, Space]:
        place = self._names.index(player)
        return self.env.observation_space[place], self.env.action_space[place]

    def reset(self, seed: int | None) -> Iterator[Turn]:
        self._idle: dict[str, Any] = {}  # the env needs an action of those who are finished too
        observations, info = self.env.reset(seed=seed)
        yield from self._turns(observations, [0.0] * len(self._names), False, False, info)

    def step(self, actions: dict[Any, Any]) -> Iterator[Turn]:
        actions = actions | self._idle
        yield from self._turns(*self.env.step(tuple(actions[name] for name in self._names)))

    def owed(self, player: Any) -> Any:
        return 0.0

    def _turns(
        self, observations: Any, rewards: Any, terminated: Any, truncated: Any, info: Any
    ) -> Iterator[Turn]:
        count = len(self._names)
        ends = [flag if np.ndim(flag) else [flag] * count for flag in (terminated, truncated)]
        for title, given in zip(_FROM_STEP, (observations, rewards, *ends), strict=False):
            if not has_one_each(given, count):
                raise UserError(
                    f"The env's spaces are for {count} players, so its {title} must be a list "
                    f"with an entry for each, not {given!r:.80}."
                )
        for place, name in enumerate(self._names):
            is_terminated, is_truncated = name in self._idle or ends[0][place], ends[1][place]
            if (is_terminated or is_truncated) and name not in self._idle:
                actions = Actions.of(self.spaces(name)[1])
                self._idle[name] = actions.to_env(np.zeros(actions.network_shape, int))
            own = own_info(info, place, count)
            yield Turn(name, observations[place], rewards[place], is_terminated, is_truncated, own)


class OpenSpiel(Game):
    """A player sees its observation tensor, and finds its mask in `info`."""

    def __init__(self, game: Any) -> None:
        super().__init__(game)
        self.unwrapped = self  # the rules have no state, so copies may share them
        self.metadata, self.render_mode = {"render_modes": ["ansi"]}, "ansi"
        kind = game.get_type()
        if kind.dynamics.name != "SEQUENTIAL":
            raise UserError(
                f"The players of {game} do not take turns. For simultaneous moves, name "
                f'"open_spiel:turn_based_simultaneous_game(game={game})".'
            )
        if not (kind.provides_observation_tensor or kind.provides_information_state_tensor):
            raise UserError(f"{game} gives no tensor for a network to read. Choose another game.")
        self._tensor = "observation" if kind.provides_observation_tensor else "information_state"
        self._shape = tuple(getattr(game, f"{self._tensor}_tensor_shape")())
        self._names = [f"player_{number}" for number in range(game.num_players())]
        self._rng, self._seeded = np.random.default_rng(), seeded_open_spiel(game)

    @property
    def players(self) -> list[Any]:
        return self._names

    def spaces(self, player: Any) -> tuple[Space, Space]:
        observations = spaces.Box(-np.inf, np.inf, self._shape, np.float32)
        return observations, spaces.Discrete(self.env.num_distinct_actions())

    def reset(self, seed: int | None) -> Iterator[Turn]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        game = self._seeded(int(self._rng.integers(2**30))) if self._seeded else self.env
        self._state, self._paid = game.new_initial_state(), [0.0] * len(self._names)
        yield from self._turns()

    def step(self, actions: dict[Any, Any]) -> Iterator[Turn]:
        self._state.apply_action_with_legality_check(int(*actions.values()))
        yield from self._turns()

    def owed(self, player: Any) -> Any:
        number = self._names.index(player)
        return self._state.returns()[number] - self._paid[number]

    def render(self) -> Any:
        return str(self._state)

    def observe(self, state: Any) -> tuple[np.ndarray, dict[str, Any]]:
        """For the player who is due."""
        tensor = getattr(state, f"{self._tensor}_tensor")(state.current_player())
        observation = np.array(tensor, np.float32).reshape(self._shape)
        return observation, {"action_mask": np.array(state.legal_actions_mask(), np.int8)}

    def _turns(self) -> Iterator[Turn]:
        state = self._state
        while state.is_chance_node():
            draw = self._rng.random()
            for outcome, chance in state.chance_outcomes():  # noqa: B007
                if (draw := draw - chance) < 0:
                    break
            state.apply_action(outcome)
        if state.is_terminal():
            for name, total, paid in zip(self._names, state.returns(), self._paid, strict=True):
                yield Turn(name, None, total - paid, True, False, {})
            return
        number = state.current_player()
        reward = state.returns()[number] - self._paid[number]
        self._paid[number] += reward
        observation, info = self.observe(state)
        yield Turn(self._names[number], observation, reward, False, False, info)
