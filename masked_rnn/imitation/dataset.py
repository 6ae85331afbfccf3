"""The episodes of a Minari dataset, as an env that replays them and a teacher who plays it."""

import json
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import tree

from masked_rnn.envs.seat import Seat
from masked_rnn.envs.vector_api import row_of
from masked_rnn.errors import UserError, describe
from masked_rnn.judging.players import Player


def open_dataset(name: str) -> Any:
    """By its id, its folder or the `data` within. Nothing is downloaded."""
    try:
        from minari import MinariDataset
        from minari.storage import get_dataset_path
    except ImportError as error:
        raise UserError(f'--dataset needs Minari: pip install "minari[hdf5]". {error}.') from None
    given = Path(name).expanduser()
    folder = given if given.exists() else get_dataset_path(name)
    data = next((f for f in (folder / "data", folder) if (f / "metadata.json").is_file()), None)
    if data is None:
        raise UserError(
            f"There is no Minari dataset in {' or '.join(map(str, dict.fromkeys([given, folder])))}. "
            "`minari list local` names those that you have, and `minari download ID` fetches one."
        )
    try:
        stored = json.loads((data / "metadata.json").read_bytes()).keys()
        # For a missing space Minari would make the env that the dataset names, and so run its code.
        if not {"observation_space", "action_space"} <= stored:
            raise ValueError("its metadata.json lacks a space")
        dataset = MinariDataset(data)
        if not dataset.total_steps:
            raise ValueError("it has no step")
    except Exception as error:
        raise _unreadable(name, error) from error
    return dataset


class Replay(gym.Env):
    """A reset begins the episode that `advance` has come to."""

    def __init__(self, dataset: Any) -> None:
        self.observation_space, self.action_space = dataset.observation_space, dataset.action_space
        self._episodes = _episodes_of(dataset)
        self.returns: list[float] = []  # of the episodes so far, as they were logged
        self.given: list[Any] = []  # the actions that have reached it
        self.advance()

    def advance(self) -> bool:
        """Whether there is a further one."""
        if episode := next(self._episodes, None):
            self.episode, self._step = episode, 0
            self.returns.append(float(episode.rewards.sum()))
        return episode is not None

    @property
    def action(self) -> Any:
        """The one that comes next."""
        return row_of(self.episode.actions, self._step)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        self._step = 0
        return row_of(self.episode.observations, 0), self._info()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Any]:
        episode, step = self.episode, self._step
        self._step = step + 1
        self.given.append(action)
        # A log may break off anywhere.
        truncated = episode.truncations[step] or self._step == len(episode)
        observation = row_of(episode.observations, self._step)
        return (
            observation,
            episode.rewards[step],
            episode.terminations[step],
            truncated,
            self._info(),
        )

    def close(self) -> None:
        """Or HDF5 would hold the file, and go on reading it as it was before a repair."""
        self._episodes.close()

    def _info(self) -> dict[str, Any]:
        return _of_every_step(self.episode.infos or {}, len(self.episode) + 1, self._step)


class SameActions(gym.Wrapper):
    """Around the user's wrappers. If they change an action, the logged one is not the network's."""

    def __init__(self, env: gym.Env, replay: Replay) -> None:
        super().__init__(env)
        self._replay, self.are_changed = replay, env.action_space != replay.action_space

    def step(self, action: Any) -> Any:
        self._replay.given.clear()
        result = self.env.step(action)
        arrived = [
            np.hstack([*map(np.ravel, tree.flatten(x))]) for x in (action, *self._replay.given)
        ]
        self.are_changed |= len(arrived) != 2 or not np.allclose(arrived[0], arrived[1])
        return result


class Logged(Player):
    title = "The log"

    def __init__(self, replay: Replay) -> None:
        self._replay = replay

    def choose(self, seats: Sequence[Seat], masks: np.ndarray) -> list[Any]:
        (seat,) = seats
        try:
            return [seat.layout.actions.from_env(self._replay.action)]
        except UserError as fault:
            raise fault.within(f"The action of step {seat.steps}") from None


def _episodes_of(dataset: Any) -> Generator[Any, None, None]:
    try:
        yield from filter(len, dataset.iterate_episodes())
    except Exception as error:
        raise _unreadable(dataset.id, error) from error


def _of_every_step(infos: Mapping[str, Any], count: int, step: int) -> Any:
    """A key that only some steps had cannot be placed."""
    own = {
        key: _of_every_step(column, count, step) if isinstance(column, Mapping) else column[step]
        for key, column in infos.items()
        if isinstance(column, Mapping)
        or (isinstance(column, list | np.ndarray) and len(column) == count)
    }
    places = [f"_index_{place}" for place in range(len(own))]  # as Minari stores a tuple
    return tuple(own[place] for place in places) if own and own.keys() == set(places) else own


def _unreadable(name: str, error: Exception) -> UserError:
    return UserError(f"Cannot read the Minari dataset {name}. {describe(error)}")
