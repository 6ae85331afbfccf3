"""What an extra loss of custom.py gets."""

from typing import Any, NamedTuple

from torch import Tensor


class Steps(NamedTuple):
    """The N real steps of a minibatch, with each sequence's in order."""

    observation: dict[str, Tensor]  # [N,*shape] by name, as encoders read them; the critic's too
    features: Tensor  # [N,F], from the core
    logits: Tensor  # [N,A], masked
    value: Tensor  # [N]
    actions: Tensor  # [N,...], in the network's terms
    rewards: Tensor  # [N], scaled
    continues: Tensor  # [N], true where the next row is the episode's next step
    custom: Any  # [custom] of config.toml
