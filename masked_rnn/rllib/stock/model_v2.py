"""What both models for RLlib's old API stack share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from ray.rllib.models.preprocessors import ATARI_OBS_SHAPE, ATARI_RAM_OBS_SHAPE
from ray.rllib.policy.view_requirement import ViewRequirement

from masked_rnn.errors import UserError
from masked_rnn.spaces.layout import PREV_ACTION, PREV_REWARD
from masked_rnn.spaces.leaves import KeyPath, children, path_name

from .holder import NetworkHolder
from .inputs import Framework, Inputs
from .options import naming_options


class OldStackModel(NetworkHolder):
    # ModelV2 sets these.
    obs_space: gym.Space
    action_space: gym.Space
    model_config: dict[str, Any]
    view_requirements: dict[str, Any]

    def _require_old_stack(self, arguments: tuple[Any, ...]) -> None:
        if not arguments:  # the new stack gives keywords alone
            raise UserError(
                f"{type(self).__name__} is for RLlib's old API stack. In an RLModuleSpec, name "
                "MaskedRecurrentModule."
            )

    def _set_up(self, options: Mapping[str, Any], framework: Framework) -> Any:
        """Gives the network."""
        config, space = self.model_config, getattr(self.obs_space, "original_space", self.obs_space)
        is_preprocessed = space is not self.obs_space
        with naming_options(self):
            for flag in filter(config.get, ("use_lstm", "use_attention")):
                raise UserError(
                    f"{flag} would put RLlib's own layers after the mask. Leave it out: the "
                    "option core chooses the memory."
                )
            if isinstance(self.action_space, spaces.MultiBinary):
                raise UserError("RLlib's old stack has no MultiBinary action. Use MultiDiscrete.")
            for fault in _spoiled_by_preprocessor(space) if is_preprocessed else ():
                raise UserError(
                    f"RLlib's preprocessor would {fault}. Or, in torch, turn it off with "
                    "config.experimental(_disable_preprocessor_api=True)."
                )
            spec = self._read_options(options, space, self.action_space)
            self._inputs = Inputs(self.layout, space, self.settings.env, framework, is_preprocessed)
        if "max_seq_len" in options:  # the policy reads this very dict
            config["max_seq_len"] = self.settings.model.max_seq_len
        if self.layout.prev_action:
            requirement = ViewRequirement("actions", space=self.action_space, shift=-1)
            self.view_requirements["prev_actions"] = requirement
        if self.layout.prev_reward:
            self.view_requirements["prev_rewards"] = ViewRequirement("rewards", shift=-1)
        return self.make_network(spec)

    def _require(self, state: list[Any]) -> None:
        if not state:
            raise UserError(
                "The model got no state. Act with state=policy.get_initial_state(), "
                "and then with the one that each call gives back."
            )

    def _arrays(self, batch: Any, steps: Sequence[Any], framework: Framework) -> dict[str, Any]:
        """RLlib folds time into the batch: rows are [B*T], and `steps` is [B,T]."""
        arrays, ops = self._inputs(self._inputs.parts_of(batch["obs"]), steps), framework.module

        def previous(name: str, width: int) -> Any:
            if f"{name}s" not in batch:
                raise UserError(f"The model has the option {name}, so give {name}= when you act.")
            return ops.reshape(framework.floats(batch[f"{name}s"]), [*steps, width])

        if self.layout.prev_reward:
            arrays[PREV_REWARD] = previous(PREV_REWARD, 1)
        if self.layout.prev_action:
            taken = previous(PREV_ACTION, self.layout.actions.parts[0].axes)
            if self.layout.actions.choices:
                arrays[PREV_ACTION] = taken + 1
            else:  # clipped, as the env got it
                arrays[PREV_ACTION] = ops.where(ops.abs(taken) > 1, ops.sign(taken), taken)
        return arrays


def _spoiled_by_preprocessor(space: gym.Space, path: KeyPath = ()) -> Iterator[str]:
    if isinstance(space, spaces.Dict) and list(space) != sorted(space, key=str):
        yield (
            f"mix up the parts of {path_name(path)}, whose keys {list(space)} are not sorted. "
            "Build that space from a plain dict, which sorts them"
        )
    if space.shape in (ATARI_OBS_SHAPE, ATARI_RAM_OBS_SHAPE):
        yield f"take {path_name(path)} for an Atari game's, and rescale it. Give it another shape"
    for key, part in children(space).items():
        yield from _spoiled_by_preprocessor(part, (*path, key))
