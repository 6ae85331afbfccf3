"""PPO's loss with the two terms that make self-play settle, where it would otherwise cycle.

One pulls the policy toward the magnet, a copy of it that is renewed now and then, as in magnetic
mirror descent and NashPG. The other is a bonus for mixing the actions, which falls.
"""

import copy
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.policy.sample_batch import SampleBatch

from masked_rnn.rllib.brief import brief_of
from masked_rnn.spaces.roles import of_role
from masked_rnn.storage.files import Arrays
from masked_rnn.torch import illegal_logit
from masked_rnn.torch.padding import RealSteps
from masked_rnn.torch.weights import set_weights

from .learners import PPOLearner
from .module import inputs_of

_MAGNET_LOGITS = "magnet_logits"


class MagnetLearner(PPOLearner):
    extra_entropy = 0.0  # the algorithm sets it before each update

    def build(self) -> None:
        super().build()
        players = brief_of(self.config).settings.players
        self._weight, self._has_barrier = players.kl_share * players.kl, players.bonus == "barrier"
        self._magnets = {  # `to` lays a copied LSTM's weights out for cuDNN again
            name: copy.deepcopy(self.module[name].unwrapped().network).to(self.device).eval()
            for name in self.config.policies
        }

    def set_magnet(self, weights: Arrays) -> None:
        for role, network in enumerate(self._magnets.values()):
            set_weights(network, of_role(weights, role))

    def compute_loss_for_module(self, *, batch: Any, fwd_out: Any, **kwargs: Any) -> torch.Tensor:
        loss = super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **kwargs)
        module = self.module[kwargs["module_id"]].unwrapped()
        distribution, logits = module.action_dist_cls, fwd_out[Columns.ACTION_DIST_INPUTS]
        policy = distribution.from_logits(logits)
        if self._has_barrier and not module.network.spec.continuous:
            # Entropy lets a rare action, such as a bluff, die out, and then it has no gradient to
            # come back by. The distance from random legal play pulls hardest on the rarest.
            even = torch.where(logits > illegal_logit(logits.dtype), 0, logits.detach())
            bonus = -distribution.from_logits(even).kl(policy) / 2
        else:
            bonus = policy.entropy()
        loss = loss - self.extra_entropy * bonus.mean()
        if not self._weight:
            return loss
        distance = policy.kl(distribution.from_logits(batch[_MAGNET_LOGITS])).mean()
        self.readings.add({"magnet_kl": distance})
        return loss + self._weight * distance

    @torch.no_grad()
    def _completed(self, module_id: str, batch: SampleBatch) -> SampleBatch:
        """A sequence that starts in mid-episode gives the magnet the policy's own memory."""
        if self._weight:
            observation, state, lengths = inputs_of(batch)
            steps = {name: x[None] for name, x in observation.items()}
            output = self._magnets[module_id].run(steps, state, RealSteps(lengths))
            batch[_MAGNET_LOGITS] = output.logits[0]
        return batch
