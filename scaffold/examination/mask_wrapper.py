"""A wrapper that knows the env's own mask, and passes it on in `info`."""

from contextlib import closing
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.env.env_context import EnvContext

from masked_rnn.envs.layout import arranged_for
from masked_rnn.errors import EmptyMaskError, MaskError, UserError
from masked_rnn.settings.questions import Question
from masked_rnn.spaces.actions import Actions
from masked_rnn.steps.masks import MaskReader

from ..errors import UsageError
from ..mask_candidates import MaskPlace
from ..mask_search import find_mask
from .report import Report

MASK = "doctor_mask"  # in `info`
_OF_THE_MASK = ("env", "given", "exploration", "inference", "training")


class Mask(NamedTuple):
    place: MaskPlace
    actions: Actions
    offences: list[str]  # the illegal actions that were taken, in all copies


class MaskWrapper(gym.Wrapper):
    """The env never gets an illegal action, since it might raise and end the examination."""

    # RLlib pickles the env's creator. A class goes by its name, so this stays the same report.
    shared: tuple[Any, Mask, Report]

    def __init__(self, context: EnvContext) -> None:
        create, mask, report = self.shared
        super().__init__(env := create(context))
        self._actions, self._report, self._rng = mask.actions, report, np.random.default_rng(0)
        self._offences = mask.offences
        self._reader = MaskReader(mask.place.settings, mask.actions, env)

    def __getattr__(self, name: str) -> Any:
        """For callbacks that read the env's own attributes."""
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, **options: Any) -> tuple[Any, dict]:
        observation, info = self.env.reset(**options)
        self._steps = 0
        self._read(observation, info)
        return observation, {**info, MASK: self._mask}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        actions = self._actions
        if not actions.are_legal(actions.from_env(action)[None], self._mask[None])[0]:
            self._offences.append(f"{action} with the mask {short(self._mask)}")
            action = actions.to_env(actions.random(self._mask, self._rng))
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if not (terminated or truncated):
            terminated = not self._read(observation, info)
        return observation, reward, terminated, truncated, {**info, MASK: self._mask}

    def _read(self, observation: Any, info: Any) -> bool:
        """Whether play can go on."""
        try:
            self._mask = self._reader.check([self._reader.find(observation, info)])[0]
        except MaskError as fault:
            # Its further sentences advise on a generated project's settings.
            what = f"at step {self._steps} of an episode: {str(fault).partition('. ')[0]}"
            self._report.fault("env", what, *["empty_mask"] * isinstance(fault, EmptyMaskError))
            self._mask = self._reader.all_legal
            return False
        return True


def wrap_envs(config: Any, mask_key: str | None, report: Report) -> Mask | None:
    """If the config's env has a mask, put a `MaskWrapper` around each copy."""
    if config.is_multi_agent:
        return None
    create = Algorithm._get_env_id_and_creator(config.env, config)[1]
    if (env := create(EnvContext(config.env_config, worker_index=0, num_workers=0))) is None:
        raise UsageError("The config names no env. Call config.environment(...).")
    with closing(env):
        try:
            actions = Actions.of(env.action_space)
        except UserError:
            report.unchecked(f"doctor knows no mask for {env.action_space}", *_OF_THE_MASK)
            return None
        if mask_key == "none" or not actions.choices:
            report.unchecked("it has no mask", *_OF_THE_MASK)
            return None
        try:
            place = find_mask(
                env, actions, {"env.mask_key": mask_key.split(".")} if mask_key else {}
            )
        except (Question, MaskError) as doubt:
            said = str(doubt).partition(". ")[0]
            report.unchecked(said + "; name it with --mask-key" * (not mask_key), *_OF_THE_MASK)
            return None
        if not place:
            report.unchecked("no mask was found; name it with --mask-key", *_OF_THE_MASK)
            return None
        if place.source == "auto":
            raise UsageError(f"--mask-key names {mask_key}, which is in no observation or info.")
        mask = Mask(place, actions, [])
        try:
            arranged = arranged_for(env, actions, mask.place.settings)
        except MaskError:  # the user's model may well read it
            report.unchecked(f"doctor cannot read this mask of {env.action_space}", *_OF_THE_MASK)
            return None
    mask = mask._replace(actions=arranged)
    MaskWrapper.shared = create, mask, report
    config.environment(MaskWrapper)
    return mask


def short(values: Any) -> str:
    return np.array2string(np.asarray(values, float), precision=2, threshold=12, separator=" ")
