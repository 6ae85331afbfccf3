"""Fit the policy to a teacher's actions, and the value to the teacher's returns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from masked_rnn.errors import diverged
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spec import TAKEN
from masked_rnn.torch import BaseNetwork, Output
from masked_rnn.torch.distributions import Choices
from masked_rnn.torch.framework import as_tensors, use_threads
from masked_rnn.torch.padding import RealSteps

_VALUE_WEIGHT = 0.5


def new_network(settings: Settings, layout: Layout) -> BaseNetwork:
    torch.manual_seed(settings.train.seed)
    use_threads(settings.train.threads)
    return settings.project.network(layout.network_spec(settings))


def fit(
    network: BaseNetwork,
    columns: dict[str, Any],
    lengths: Sequence[int],
    max_seq_len: int,
    minibatch_size: int,
    rate: float,
    epochs: int,
) -> Iterator[dict[str, float]]:
    """After each epoch, figures of about a tenth of the steps, which it does not learn from."""
    episodes = [range(end - n, end) for n, end in zip(lengths, np.cumsum(lengths), strict=True)]
    taught, held_out = _split(episodes)
    observation = columns["observation"] | {TAKEN: columns["actions"]}
    optimizer = torch.optim.Adam(network.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)

    def passes(chosen: list[range]) -> Iterator[tuple[Tensor, ...]]:
        for output, steps in _unroll(network, observation, chosen, max_seq_len, minibatch_size):
            actions, returns = (torch.as_tensor(columns[n][steps]) for n in ("actions", "returns"))
            yield (
                *_misfit(network, output.logits[0], actions),
                (output.value[0] - returns).square(),
                returns,
            )

    for _ in range(epochs):
        for misfit, _, error, _ in passes([taught[index] for index in torch.randperm(len(taught))]):
            optimizer.zero_grad()
            (misfit + _VALUE_WEIGHT * error).mean().backward()
            if not torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
                raise diverged("the gradient")
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            misfit, agrees, error, returns = map(torch.cat, zip(*passes(held_out), strict=True))
        figures = {"policy_loss": misfit.mean(), "agreement": agrees.float().mean()}
        if (variance := returns.var(correction=0)) > 0:
            figures["explained_variance"] = 1 - error.mean() / variance
        yield {name: value.item() for name, value in figures.items()}


def _split(episodes: list[range]) -> tuple[list[range], list[range]]:
    """Every tenth episode is held out. If those are too short to judge by, each one's last tenth."""
    held_out = episodes[1::10]
    if 20 * sum(map(len, held_out)) >= episodes[-1].stop:
        return [episode for index, episode in enumerate(episodes) if index % 10 != 1], held_out
    cuts = [(episode, max(len(episode) * 9 // 10, 1)) for episode in episodes]
    ends = [episode[cut:] for episode, cut in cuts if episode[cut:]]
    return [episode[:cut] for episode, cut in cuts], ends or episodes


def _unroll(
    network: BaseNetwork,
    observation: dict[str, np.ndarray],
    episodes: list[range],
    longest: int,
    size: int,
) -> Iterator[tuple[Output, np.ndarray]]:
    """Minibatches of about `size` steps. Each episode's sequences follow in order, with its state."""
    waiting, fresh = iter(episodes), torch.zeros(network.state_size)
    playing: list[tuple[range, Tensor]] = []
    while True:
        count = sum(len(rest[:longest]) for rest, _ in playing)
        while count < size and (episode := next(waiting, None)):
            playing.append((episode, fresh))
            count += len(episode[:longest])
        if not playing:
            return
        sequences = [rest[:longest] for rest, _ in playing]
        steps, real = np.concatenate(sequences), RealSteps(torch.tensor(list(map(len, sequences))))
        batch = as_tensors({name: array[steps][None] for name, array in observation.items()})
        output = network.run(batch, torch.stack([state for _, state in playing]), real)
        yield output, steps
        after = zip(playing, output.state.detach(), strict=True)
        playing = [(rest[longest:], state) for (rest, _), state in after if len(rest) > longest]


def _misfit(network: BaseNetwork, logits: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
    """Each step's loss, and whether the likeliest action is the teacher's."""
    choices, actions = network.spec.choices, actions.reshape(len(actions), -1)
    chosen, amounts = actions.tensor_split([len(choices)], dim=1)
    # Of a Box only the means: the deviations stay wide enough for later training to explore.
    gaps = logits[:, sum(choices) :][:, : network.spec.continuous] - amounts.float()
    misfit, agrees = gaps.square().sum(1), (gaps.abs() < 0.1).all(1)
    if not choices:
        return misfit, agrees
    policy = Choices(logits[:, : sum(choices)], choices)
    return misfit - policy.logp(chosen), agrees & (policy.mode().view_as(chosen) == chosen).all(1)
