"""The model for RLlib's new API stack: PPO, APPO, IMPALA and DQN."""

from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    InferenceOnlyAPI,
    QNetAPI,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.spaces.space_utils import unsquash_action
from torch import Tensor

from masked_rnn.common.legality import cut
from masked_rnn.errors import EmptyMaskError, ObservationError, UserError
from masked_rnn.rllib.new.module import MEMORY, distribution_class
from masked_rnn.spaces.layout import PREV_ACTION
from masked_rnn.spaces.leaves import part_at, path_name
from masked_rnn.spec import MASK, NOISE, TAKEN
from masked_rnn.torch import BaseNetwork
from masked_rnn.torch.distributions import noise_for

from .holder import NetworkHolder
from .inputs import Inputs
from .options import naming_options
from .q_learning import NEEDS_SEQUENCES, QLearning
from .torch_inputs import TORCH, require_flags, require_numbers

Batch = dict[str, Any]
_WAS_EMPTY = "was_empty"  # the mask, before it was filled
_PARTS = "parts"  # in place of the observation, whose other parts may be no numbers
# What RLlib's algorithms add to every model_config.
_RLLIBS_KEYS = {
    "vf_share_layers",
    *("double_q", "dueling", "epsilon", "num_atoms", "std_init", "v_max", "v_min"),
}


class MaskedRecurrentModule(
    NetworkHolder, TorchRLModule, ValueFunctionAPI, QNetAPI, TargetNetworkAPI, InferenceOnlyAPI
):
    """`RLModuleSpec(MaskedRecurrentModule, model_config={"core": "gru", "mask_key": "legal"})`"""

    back_end = "torch-new"
    model_config: Any

    def setup(self) -> None:
        config: dict[str, Any] = dict(self.model_config or {})
        with naming_options(self):
            options = _own_options(config)
            spec = self._read_options(options, self.observation_space, self.action_space)
            self._refuse_what_it_cannot_see()
            self._q = QLearning(config, self.action_space) if "double_q" in config else None
            if self._q and self._remembers and self.settings.model.max_seq_len == 1:
                raise UserError(NEEDS_SEQUENCES)
            self._inputs = Inputs(self.layout, self.observation_space, self.settings.env, TORCH)
        self.model_config = config | {"max_seq_len": self.settings.model.max_seq_len}
        self.network: BaseNetwork = self.make_network(spec)
        self.action_dist_cls = distribution_class(spec)

    def get_initial_state(self) -> dict[str, np.ndarray]:
        """With no memory it is empty. RLlib then gives no time axis, and DQN may use any buffer."""
        sizes, actions = {MEMORY: self.network.state_size}, self.layout.actions
        if self.layout.prev_action:
            sizes[PREV_ACTION] = actions.parts[0].axes
        if actions.choices and self.settings.env.empty_mask == "error":
            sizes[_WAS_EMPTY] = 1
        return {name: np.zeros(n, np.float32) for name, n in sizes.items() if self._remembers}

    @torch.no_grad()
    def step(
        self, observation: Any, state: Any = None, sample: bool = False, unsquash: bool = True
    ) -> tuple[Any, Any]:
        """(action, state) for one observation from the env. An episode's first state is None."""
        device, time = next(self.parameters()).device, (None,) * self._remembers

        def batched(x: Any, axes: tuple[None, ...] = ()) -> Tensor:
            return torch.tensor(np.array(x), device=device)[None, *axes]

        parts = self._inputs.parts_of(observation)
        for path, x in parts.items():
            if np.shape(x) != (shape := part_at(self.observation_space, path, "").shape):
                raise ObservationError(
                    f"{path_name(path)} has the shape {np.shape(x)}, and its space has {shape}. "
                    "Give one observation, as the env does."
                )
        arrays = {path: batched(x, time) for path, x in parts.items()}
        state = self.get_initial_state() if state is None else state
        batch = {_PARTS: arrays, Columns.STATE_IN: tree.map_structure(batched, state)}
        output = self._act(batch, explore=sample and not self._q)
        action = output[Columns.ACTIONS].reshape(self.action_space.shape).numpy(force=True)
        after = {
            name: x[0].numpy(force=True) for name, x in output.get(Columns.STATE_OUT, {}).items()
        }
        return (unsquash_action(action, self.action_space) if unsquash else action)[()], after

    def _forward(self, batch: Batch, **_: Any) -> Batch:
        return self._act(batch, explore=False)

    @torch.no_grad()
    def _forward_exploration(self, batch: Batch, t: int = 0, **_: Any) -> Batch:
        return self._act(batch, explore=True, step=t)

    def _forward_train(self, batch: Batch, **_: Any) -> Batch:
        if self._q:
            return self._learn_q_values(batch)
        logits, value = self._replay(self.network, batch)
        # RLlib hands the "embeddings" back to compute_values, which saves a second pass.
        return {Columns.ACTION_DIST_INPUTS: logits, Columns.EMBEDDINGS: value}

    def compute_values(self, batch: Batch, embeddings: Tensor | None = None) -> Tensor:
        return self._replay(self.network, batch)[1] if embeddings is None else embeddings

    def compute_q_values(self, batch: Batch) -> Batch:
        return {QF_PREDS: self._q_values(self.network, batch)}

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.network)

    def get_target_network_pairs(self) -> list[tuple[BaseNetwork, BaseNetwork]]:
        return [(self.network, self.target)]

    def forward_target(self, batch: Batch) -> Batch:
        if self._q:
            return {QF_PREDS: self._q_values(self.target, batch)}
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self._replay(self.target, batch)[0]}

    def get_non_inference_attributes(self) -> list[str]:
        return ["target"]

    def _refuse_what_it_cannot_see(self) -> None:
        if self.layout.prev_reward:
            raise UserError(
                "On this stack a model is not shown the reward, so prev_reward cannot work. Add "
                "the reward to the observation with a wrapper, or use a project."
            )
        if self.layout.prev_rows:
            raise UserError("prev_action beside pick_from needs a project. Leave one of them out.")

    def _read(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """The network's arrays [B,T,...], and its state."""
        state = batch[Columns.STATE_IN] if self._remembers else {}
        parts = batch.get(_PARTS) or self._inputs.parts_of(batch[Columns.OBS])
        arrays = self._inputs(parts, [len(state[MEMORY]), -1] if state else [-1, 1])
        first = next(iter(arrays.values()))
        if self.layout.prev_action:
            taken = [self._as_input(batch[Columns.ACTIONS])] if Columns.ACTIONS in batch else []
            previous = torch.cat([state[PREV_ACTION][:, None], *taken], dim=1)
            arrays[PREV_ACTION] = previous[:, : first.shape[1]]
        if MASK in arrays:
            require_flags(arrays[MASK])
            arrays[_WAS_EMPTY] = self._fill_empty(arrays)
        memory = state[MEMORY] if state else first.new_zeros(len(first), self.network.state_size)
        return arrays, memory

    def _as_input(self, actions: Tensor) -> Tensor:
        """[B,T,axes]. Index 0 stands for no action yet."""
        actions = actions.reshape(*actions.shape[:2], -1).float()
        return actions + 1 if self.network.spec.choices else actions.clamp(-1, 1)

    def _as_given(self, x: Tensor) -> Tensor:
        """With a time axis only if RLlib gave one."""
        return x if self._remembers else x[:, 0]

    def _fill_empty(self, arrays: dict[str, Tensor]) -> Tensor:
        """Makes all legal where nothing is, as in padding. Gives where that was, [B,T]."""
        spec, mask = self.network.spec, arrays[MASK]
        axes = cut(mask, [spec.mask_size] if self.layout.actions.parts[0].joint else spec.choices)
        empty = [(axis == 0).all(-1, keepdim=True) for axis in axes]
        arrays[MASK] = torch.cat([x + flags for x, flags in zip(axes, empty, strict=True)], dim=-1)
        return torch.cat(empty, dim=-1).any(-1)

    def _act(self, batch: Batch, explore: bool, step: int = 0) -> Batch:
        (arrays, memory), spec = self._read(batch), self.network.spec
        state = {}
        if spec.choices and self.settings.env.empty_mask == "error":
            # RLlib also shows an episode's last observation. Only a further step shows a fault.
            state[_WAS_EMPTY] = arrays[_WAS_EMPTY].float()
            shown = state if _PARTS in batch else batch.get(Columns.STATE_IN) or {}
            if _WAS_EMPTY in shown and shown[_WAS_EMPTY].any():
                raise EmptyMaskError(
                    "The action mask leaves no legal action, and the episode has not ended. End it "
                    'there, allow one action, or add the option "empty_mask": "allow_all".'
                )
        if explore and spec.stages:
            arrays[NOISE] = noise_for(spec, len(memory), memory.device)
        output = self.network.run(arrays, memory)
        require_numbers(output.logits)
        if self._q:
            q = self._q.values(output.logits, output.value, arrays[MASK])
            actions, columns = self._q.explore(q, step) if explore else q.argmax(-1), {QF_PREDS: q}
        else:
            policy, actions = self.action_dist_cls.from_logits(output.logits), output.actions
            if actions is None:
                actions = (policy if explore else policy.to_deterministic()).sample()
            logp = policy.logp(actions)
            columns = {Columns.ACTION_DIST_INPUTS: output.logits, Columns.ACTION_LOGP: logp}
        columns[Columns.ACTIONS] = actions.reshape(*actions.shape[:2], *self.action_space.shape)
        state[MEMORY] = output.state
        state |= {PREV_ACTION: self._as_input(actions)[:, -1]} if self.layout.prev_action else {}
        columns = {name: self._as_given(x) for name, x in columns.items()}
        return columns | {Columns.STATE_OUT: state} if self._remembers else columns

    def _replay(self, network: BaseNetwork, batch: Batch) -> tuple[Tensor, Tensor]:
        """The logits and values of a training batch."""
        arrays, memory = self._read(batch)
        if network.spec.stages and Columns.ACTIONS in batch:
            actions = batch[Columns.ACTIONS]
            arrays[TAKEN] = actions if self._remembers else actions[:, None]
        logits, value, _ = network(arrays, memory, batch.get(Columns.SEQ_LENS))
        return self._as_given(logits), self._as_given(value)

    def _q_values(self, network: BaseNetwork, batch: Batch) -> Tensor:
        if self._q is None:
            raise UserError("Only DQN's model has action values. This one gives logits.")
        arrays, memory = self._read(batch)
        logits, value, _ = network(arrays, memory, batch.get(Columns.SEQ_LENS))
        return self._as_given(self._q.values(logits, value, arrays[MASK]))

    def _learn_q_values(self, batch: Batch) -> Batch:
        if not self._remembers:
            after = {Columns.OBS: batch[Columns.NEXT_OBS]}
            now, following = (self._q_values(self.network, own) for own in (batch, after))
            target = self._q_values(self.target, after)
        elif QF_PREDS not in batch:  # a buffer keeps the sampler's outputs only for sequences
            raise UserError(NEEDS_SEQUENCES)
        else:  # the next steps are the same sequence, one step on
            pair = batch[Columns.OBS], batch[Columns.NEXT_OBS]
            longer = dict(batch) | {
                Columns.OBS: tree.map_structure(lambda a, b: torch.cat([a[:, :1], b], 1), *pair),
                Columns.SEQ_LENS: batch[Columns.SEQ_LENS] + 1,
            }
            q = self._q_values(self.network, longer)
            now, following, target = q[:, :-1], q[:, 1:], self._q_values(self.target, longer)[:, 1:]
        return {QF_PREDS: now, QF_NEXT_PREDS: following, QF_TARGET_NEXT_PREDS: target}


def _own_options(config: dict[str, Any]) -> dict[str, Any]:
    """Less what RLlib adds, and what a `DefaultModelConfig` brings without being asked."""
    usual = vars(DefaultModelConfig())
    for name in usual.keys() & config.keys() - _RLLIBS_KEYS - {"max_seq_len"}:
        if config[name] != usual[name]:
            raise UserError(
                f"{name} is for RLlib's own model. Leave it out: here the option hidden gives the "
                "dense layers, and core the memory."
            )
    others = (_RLLIBS_KEYS | usual.keys()) - {"max_seq_len"}
    return {name: value for name, value in config.items() if name not in others}
