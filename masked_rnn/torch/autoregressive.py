"""The policy head for an action that picks rows, or whose parts are chosen one after the other.

It draws an action, or scores a given one. Either way each stage's logits follow from the choices
before it, so together they are those of independent axes, and RLlib's losses hold as they are.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from masked_rnn.common.legality import cut, options_of, without_repeats
from masked_rnn.spec import MASK, NOISE, PRESENT, TAKEN, NetworkSpec, Stage

from .encoders import ACTIVATIONS, ROWS, CategoryEncoder, linear
from .gaussian import Gaussian
from .inputs import Observation
from .joint_logits import JointLogits
from .logits import ApplyMask
from .scaled_linear import ScaledLinear


class ChoiceStage(nn.Module):
    """Each kind gives logits from x[N,F], and `embed`s its choice [N,K] for the later stages."""

    def __init__(self, stage: Stage, spec: NetworkSpec, size: int, told: int) -> None:
        super().__init__()
        self.choices = stage.choices
        self.logits = linear(size, sum(stage.choices), gain=0.01)
        if told:
            self.embedding = CategoryEncoder(stage.choices, told)

    def sizes(self, steps: Observation) -> tuple[int, ...]:
        return self.choices

    def forward(self, x: Tensor, steps: Observation) -> Tensor:
        return self.logits(x)

    def embed(self, chosen: Tensor, steps: Observation) -> Tensor:
        return self.embedding(chosen)


class PickStage(nn.Module):
    """A row's logit is its features times a query from x. Further actions have ordinary logits."""

    def __init__(self, stage: Stage, spec: NetworkSpec, size: int, told: int) -> None:
        super().__init__()
        (rows,) = (array.shape[0] for array in spec.sets if array.name == stage.picks)
        self.rows, self.row_size = stage.picks + ROWS, spec.set_hidden[-1]
        self.present, self.offset = stage.picks + PRESENT, stage.offset
        self.further = stage.choices[0] - rows
        # A row's logit sums many terms. Slower still, and memory takes long to steer it.
        self.query = ScaledLinear(
            size, self.row_size, lr_scale=1 / 6, gain=0.001, bias_lr_scale=1 / 2
        )
        if self.further:
            self.logits = linear(size, self.further, gain=0.01)
        if told:
            self.embedding = linear(self.row_size + self.further, told, gain=1.0)

    def sizes(self, steps: Observation) -> tuple[int, ...]:
        return (steps[self.present].shape[1] + self.further,)

    def forward(self, x: Tensor, steps: Observation) -> Tensor:
        of_rows = (steps[self.rows] @ self.query(x)[..., None])[..., 0]
        if not torch.compiler.is_compiling() and (
            absent := steps[self.present].shape[1] - of_rows.shape[1]
        ):
            of_rows = nn.functional.pad(of_rows, (0, absent))
        if not self.further:
            return of_rows
        before, after = cut(self.logits(x), [self.offset, self.further - self.offset])
        return torch.cat([before, of_rows, after], dim=-1)

    def embed(self, chosen: Tensor, steps: Observation) -> Tensor:
        rows, count = steps[self.rows], steps[self.present].shape[1]
        one_hot = (chosen == torch.arange(self.sizes(steps)[0], device=rows.device)).to(rows.dtype)
        before, of_rows, after = cut(one_hot, [self.offset, count, self.further - self.offset])
        picked = (of_rows[:, None, : rows.shape[1]] @ rows)[:, 0]
        return self.embedding(torch.cat([picked, before, after], dim=-1))


class BoxStage(nn.Module):
    def __init__(self, stage: Stage, spec: NetworkSpec, size: int, told: int) -> None:
        super().__init__()
        self.gaussian = Gaussian(size, stage.continuous)
        # A mean that chases noise from state to state would hide what earlier choices are worth.
        self.gaussian.mean = ScaledLinear(
            size, stage.continuous, 1 / 16, gain=0.001, bias_lr_scale=8
        )
        if told:
            self.embedding = linear(stage.continuous, told, gain=1.0)

    def sizes(self, steps: Observation) -> tuple[int, ...]:
        return ()

    def forward(self, x: Tensor, steps: Observation) -> Tensor:
        return self.gaussian(x)

    def embed(self, chosen: Tensor, steps: Observation) -> Tensor:
        return self.embedding(chosen.to(self.embedding.weight.dtype))


class AutoregressiveHead(nn.Module):
    """(x[B,T,F], observation) -> masked logits[B,T,A], and the action [B,T,axes] that they led to.

    In both, all discrete axes come first. The logits end with the means, then the log deviations.
    """

    def __init__(self, spec: NetworkSpec, input_size: int, apply_mask: ApplyMask) -> None:
        super().__init__()
        self.spec, self.activation = spec, ACTIVATIONS[spec.activation]
        self.apply_mask = apply_mask
        self.stages: Any = nn.ModuleList()
        for index, stage in enumerate(spec.stages):
            kind = PickStage if stage.picks else ChoiceStage if stage.choices else BoxStage
            told = spec.core_size * (index < len(spec.stages) - 1)
            self.stages.append(kind(stage, spec, input_size + spec.core_size * bool(index), told))
        # A hidden layer, so that what an earlier choice does to a later one depends on the state.
        self.contexts = nn.ModuleList(linear(input_size, spec.core_size) for _ in spec.stages[1:])
        self.merits = JointLogits(spec.stages, input_size, apply_mask)  # by its stored name

    def forward(self, x: Tensor, observation: Observation) -> tuple[Tensor, Tensor]:
        stages, leading, x = self.spec.stages, x.shape[:2], x.flatten(0, 1)
        steps = {name: array.flatten(0, 1) for name, array in observation.items()}
        sizes = [layer.sizes(steps) for layer in self.stages]
        options = options_of(steps[MASK] > 0, stages, sizes) if self.spec.choices else {}
        joint = self.merits(x, steps[MASK], sizes) if self.merits.given else {}
        rows = torch.arange(x.shape[0], device=x.device)
        taken = self._by_stage(steps.get(TAKEN), [len(choices) for choices in sizes])
        noise = self._by_stage(steps.get(NOISE), [sum(choices) for choices in sizes])

        logits: list[Tensor] = []
        chosen: list[Tensor] = []
        features, earlier = x, 0
        for index, layer in enumerate(self.stages):
            if index:
                earlier = earlier + self.stages[index - 1].embed(chosen[-1], steps)
                hidden = self.activation(self.contexts[index - 1](x) + earlier)
                features = torch.cat([x, hidden], dim=-1)
            own = layer(features, steps)
            if index in joint:
                own = own + joint[index].after(rows, chosen)
            if index in options:
                legal = options[index].after(rows, chosen)
                if stages[index].is_distinct:
                    legal = without_repeats(legal, chosen)
                own = self.apply_mask(own, legal)
            choice = taken[index] if TAKEN in steps else _choose(own, sizes[index], noise[index])
            logits.append(own)
            chosen.append(choice.long() if index in options else choice)

        discrete, boxes = sorted(options), [i for i in range(len(stages)) if i not in options]
        halves = [logits[i].chunk(2, dim=-1)[half] for half in (0, 1) for i in boxes]
        flat = torch.cat([*(logits[i] for i in discrete), *halves], dim=-1)
        actions = torch.cat(
            [chosen[i].float() if boxes else chosen[i] for i in discrete + boxes], -1
        )
        return flat.unflatten(0, leading), actions.unflatten(0, leading)

    def _by_stage(self, x: Tensor | None, discrete_widths: Sequence[int]) -> list[Any]:
        if x is None:
            return [None] * len(discrete_widths)
        stages = self.spec.stages
        pieces = cut(x.reshape(len(x), -1), [*discrete_widths, *(s.continuous for s in stages)])
        return [pieces[i if s.choices else len(stages) + i] for i, s in enumerate(stages)]


def _choose(logits: Tensor, sizes: Sequence[int], noise: Tensor | None) -> Tensor:
    """As `Actions.choose`, which must find the same action from the same logits and noise."""
    logits = logits.float()
    if not sizes:
        mean, log_std = logits.chunk(2, dim=-1)
        return mean if noise is None else mean + log_std.exp() * noise
    axes = cut(logits if noise is None else logits + noise, sizes)
    return torch.stack([axis.argmax(dim=-1) for axis in axes], dim=-1)
