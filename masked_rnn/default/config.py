"""The algorithm's settings. A generated config.py holds this very function."""

import math
from typing import Any

from masked_rnn.settings import Settings


def configure(config: Any, settings: Settings) -> None:
    """`config` is RLlib's, with env and network in place. `[rllib]` of config.toml comes after."""
    train = settings.train
    config.training(
        lr=train.lr,
        gamma=train.gamma,
        entropy_coeff=train.entropy,
        num_epochs=train.epochs,
        vf_loss_coeff=train.value_weight,
        grad_clip=0.5,
        grad_clip_by="global_norm",
    )
    if train.algorithm == "ppo":
        config.training(
            train_batch_size=train.batch_size,
            minibatch_size=train.minibatch_size,
            lambda_=train.gae_lambda,
            clip_param=0.2,
            use_kl_loss=False,
            # RLlib's clip, 10, stops the value function from learning wherever it is far off.
            vf_clip_param=math.inf,
        )
    if train.algorithm == "appo":
        config.training(clip_param=0.2)
