"""The env as RLlib's own runners see it: an `EnvBatch` of one."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from masked_rnn.cluster.worker_notes import send_notes
from masked_rnn.common.scaling import as_vector
from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.context import Place, Stream
from masked_rnn.envs.conventions import innermost, owner_of
from masked_rnn.envs.copies import copy_failed
from masked_rnn.envs.seeds import evaluation_seed, training_seed
from masked_rnn.envs.vector_api import VectorAPI
from masked_rnn.errors import EnvError, ObservationError, UserError
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.normalizing import Normalizer
from masked_rnn.steps.packing import Observation
from masked_rnn.steps.ragged import with_fixed_rows
from masked_rnn.steps.statistics import StatisticsRecorder

from .brief import EVALUATING, brief_in
from .env_batch import EnvBatch, Ledger, Tally

_QUIET_SECONDS = 10.0  # making the copies may take this long without a word

logger = logging.getLogger(__name__)


class TrainingEnv(gym.Env):
    """Once an algorithm of this package supervises it, a fault goes into the tally, and it idles.

    If it raised, RLlib would bury the message, and restart a remote worker again and again.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        brief = brief_in(config)
        self._settings, survey = brief.for_the_env(config)
        layout = survey.layout
        self._place = _next_place(config)
        self._worker = self._place.worker_index
        normalizer = Normalizer(layout, self._settings.env, survey.statistics)
        self.ledger = Ledger(normalizer, StatisticsRecorder(layout))

        self._vector_of = layout.network_spec(self._settings).arrays if brief.as_vector else ()
        self._example, self._ragged = normalizer.observation(survey.example), layout.ragged
        shortest = {name: self._example[name][:, :1] * 0 for name in self._ragged}
        self._idle_observation = self._for_rllib(self._example | shortest)
        self.observation_space = _space_of(self._idle_observation)
        self.action_space = layout.actions.network_space

        self.fault: UserError | None = None
        self._info: Any = {}  # the env's own, if a callback or connector may want it
        self._shares_info = brief.share_info
        self._is_evaluating = config.get(EVALUATING, False)
        self.ledger.keeps_best = brief.may_be_single and not self._is_evaluating
        if brief.rows and not self._is_evaluating:
            self._place = self._place._replace(rows=brief.rows)
        if self._worker and not brief.runners_use_gpu:
            self._settings.project.framework.leave_gpus_alone()
        if way := brief.way_to_seed:
            seed = self.own_seed(training_seed(brief.seed, 1, self._place.vector_index))
            self._place = self._place._replace(stream=Stream(way, seed or 0))
        try:
            self.inner = _make(self._settings, self._place, layout, self._is_evaluating)
            layout.require_alike(self.inner.layout)
            self._batch = EnvBatch([self.inner], self.ledger)
            if self._is_evaluating:
                self.inner.cut_endless_episodes()
        except UserError as fault:
            self.fault = fault

    def call_own(self, name: str, *args: Any) -> Any:
        """For the runtime. Any other name that a vector env calls goes to the user's env first."""
        found = getattr(self, name)
        return found(*args) if callable(found) else found

    def get_wrapper_attr(self, name: str) -> Any:
        if name == "call_own":
            return self.call_own
        if vector := self._copies_with(name):
            return vector.attribute(name)
        owner = self._owner_of(name)
        return getattr(self if owner is None else owner, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Without `force` too, or Gymnasium would set it on a wrapper that nobody reads."""
        if vector := self._copies_with(name):
            vector.layers[-1].set_attr(name, [value] * vector.size)
        elif self.fault is None:
            setattr(self._owner_of(name, or_innermost=True), name, value)
        return True

    def __getattr__(self, name: str) -> Any:
        """The old stack's callbacks get this env itself."""
        if name.startswith("_") or "inner" not in vars(self):
            raise AttributeError(name)
        return getattr(self._owner_of(name, or_innermost=True), name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name.startswith("_") or name in vars(self) or hasattr(type(self), name)
        owner = None if is_own else self._owner_of(name)
        if owner is None:
            super().__setattr__(name, value)
        else:
            setattr(owner, name, value)

    def _owner_of(self, name: str, or_innermost: bool = False) -> Any:
        if "inner" not in vars(self):
            return None
        env = self.inner.env.vector.env if self.inner.is_vector else self.inner.env
        owner = owner_of(env, name)
        return innermost(env) if owner is None and or_innermost else owner

    def _copies_with(self, name: str) -> VectorAPI | None:
        """A sync or async vector env of the user's, if its copies have that attribute."""
        vector = self.inner.env.vector if self.fault is None and self.inner.is_vector else None
        return vector if vector and vector.copies_have(name) else None

    def supervise(self, normalizer: Normalizer, training: bool) -> None:
        """Use `normalizer` from now on. Rewards are scaled only for `training`."""
        self.ledger.normalizer, self.ledger.training = normalizer, training
        self.ledger.is_supervised = True

    def inherit(self, ledgers: Sequence[Ledger]) -> None:
        """From the copies that this one and its siblings replace."""
        old, index = ledgers[0], self._place.vector_index
        self.ledger.normalizer, self.ledger.training = old.normalizer, old.training
        self.ledger.is_supervised = old.is_supervised
        if index < len(ledgers):
            self.ledger.tally, self.ledger.recorder = ledgers[index].tally, ledgers[index].recorder

    def reward_scaler(self) -> Normalizer | None:
        return self.ledger.normalizer if self.ledger.training else None

    def collect(self) -> Tally:
        tally, self.ledger.tally = self.ledger.tally, Tally()
        tally.statistics, tally.fault = self.ledger.recorder.drain(), self.fault
        return tally

    def own_seed(self, seed: int | None) -> int | None:
        """RLlib's seeds overlap: a second env would get the first of the next worker or seed."""
        if seed is None:
            return None
        keys = seed, self._worker, self._settings.train.seed
        return evaluation_seed(*keys, 1) if self._is_evaluating else training_seed(*keys)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        if self.fault is None:
            if self._is_evaluating and seed is None and self.inner.observation is None:
                seed = self.inner.place.vector_index
            try:
                self._batch.reset([self.own_seed(seed)])
                return self._for_rllib(self._batch.observation), self._pass_info()
            except UserError as fault:
                self.fault = fault
        return self._idle(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if self.fault is None:
            try:
                rewards, _ = self._batch.step(np.array([action]))
                observation, info = self._for_rllib(self._batch.observation), self._pass_info()
                env = self.inner
                return observation, float(rewards[0]), env.terminated, env.truncated, info
            except UserError as fault:
                self.fault = fault
        return self._idle(), 0.0, True, False, {}

    def close(self) -> None:
        if hasattr(self, "inner"):
            self.inner.close()

    def _pass_info(self) -> dict:
        """The new stack's runner fetches it from `self._info`: see `EpisodeRunner`."""
        if self._shares_info:
            self._info = dict(self.inner.info or {})
        return self._info if self._vector_of else {}

    def _for_rllib(self, observation: Observation) -> Any:
        if self._vector_of:
            return as_vector(observation, self._vector_of)[0]
        for name, example in self._example.items():
            if observation[name].itemsize > example.itemsize:  # RLlib's buffer has the smaller type
                raise ObservationError(
                    f"{self.inner.layout.named_leaves[name].name} is outside its space: it holds "
                    f"a value that is no {example.dtype}. Declare it as float32."
                )
        observation = with_fixed_rows(observation, self._ragged, self._settings.env.max_rows)
        return {name: array[0, ...] for name, array in observation.items()}

    def _idle(self) -> Any:
        if self.fault is not None and not self.ledger.is_supervised:
            raise self.fault
        return self._idle_observation


def _next_place(context: Any) -> Place:
    """The new stack gives each copy the same context, with an index of 0."""
    notebook = getattr(context, "__dict__", {})
    index = notebook.get("vector_index", 0) + notebook.setdefault("copies_made", 0)
    notebook["copies_made"] += 1
    return Place(notebook.get("worker_index") or 0, index, notebook.get("num_workers") or 0)


def _make(settings: Settings, place: Place, layout: Layout, is_evaluating: bool) -> CanonicalEnv:
    if place.worker_index:
        send_notes(settings.project.package)
    began = time.monotonic()
    try:
        env = CanonicalEnv(settings, place=place, like=layout)
    except EnvError as fault:  # the survey has made one
        raise copy_failed(fault, settings, is_evaluating) from fault
    index = place.vector_index
    seconds = time.monotonic() - began
    copies = 1 if place.rows > 1 else settings.train.envs_per_worker
    if seconds * copies > _QUIET_SECONDS and index % math.ceil(_QUIET_SECONDS / 2 / seconds) == 0:
        logger.warning(
            f"Made copy {index + 1} of {copies} of the env, in {seconds:.1f} s. "
            "train.envs_per_worker sets how many."
        )
    return env


def _space_of(example: Any) -> gym.Space:
    if isinstance(example, dict):
        return gym.spaces.Dict({name: _space_of(array) for name, array in example.items()})
    limits: Any = np.finfo(example.dtype) if example.dtype.kind == "f" else np.iinfo(example.dtype)
    return gym.spaces.Box(limits.min, limits.max, example.shape, example.dtype)
