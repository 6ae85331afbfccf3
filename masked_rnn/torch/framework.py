"""What the rest of the runtime needs from the framework, in terms of numpy."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from masked_rnn.common.legality import axes_with_a_choice, cut
from masked_rnn.spec import EDGES, LINKS, MASK, PRESENT, Stage

from .base import BaseNetwork
from .weights import get_weights as get_weights
from .weights import set_weights as set_weights

ONNX_CONVERTER = "onnxscript"

Shapes = dict[str, tuple[tuple[int, ...], tuple[int, ...]]]


def numpy_forward(network: BaseNetwork) -> Callable[[Any, np.ndarray], tuple[Any, ...]]:
    """`Network.forward` on the CPU, from and to arrays."""
    network.eval()

    def forward(observation: Any, state: np.ndarray) -> tuple[Any, ...]:
        with torch.inference_mode():
            logits, value, after = network(as_tensors(observation), torch.from_numpy(state))
        return logits.numpy(), None if value is None else value.numpy(), after.numpy()

    return forward


def as_tensors(observation: Any, device: Any = None) -> Any:
    if isinstance(observation, np.ndarray):
        return torch.as_tensor(observation, device=device)
    return {name: torch.as_tensor(array, device=device) for name, array in observation.items()}


def layer_shapes(network: BaseNetwork, observation: Mapping[str, np.ndarray], batch: int) -> Shapes:
    """The shapes of each layer's first input and output."""
    shapes: Shapes = {}

    def record(layer: torch.nn.Module, inputs: Any, output: Any) -> None:
        before, after = (x[0] if isinstance(x, tuple) and x else x for x in (inputs, output))
        if torch.is_tensor(before) and torch.is_tensor(after):
            shapes.setdefault(names[layer], (tuple(before.shape), tuple(after.shape)))

    names = {
        layer: name
        for name, layer in network.named_modules()
        if name == "core"
        or not name.startswith("core.")
        and (list(layer.parameters(recurse=False)) or not list(layer.children()))
    }
    hooks = [layer.register_forward_hook(record) for layer in names]
    numpy_forward(network)(observation, np.zeros((batch, network.state_size), np.float32))
    for hook in hooks:
        hook.remove()
    # As in training too, where only the core sees the sequences apart.
    state, lengths = torch.zeros(batch, network.state_size), torch.arange(batch) % 2 + 1
    network(as_tensors(observation), state, lengths)
    return shapes


class _Acting(torch.nn.Module):
    def __init__(self, network: BaseNetwork, allows_all: bool) -> None:
        super().__init__()
        self.network, self.allows_all = network, allows_all

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        spec = self.network.spec
        observation = dict(
            zip((array.name for array in spec.acting_arrays), inputs[:-1], strict=True)
        )
        if self.allows_all and spec.choices:
            observation[MASK] = self._filled_where_empty(observation)
        output = self.network.run(observation, inputs[-1])
        return output.logits, output.state, *[output.actions] * bool(spec.stages)

    def _filled_where_empty(self, observation: Mapping[str, torch.Tensor]) -> torch.Tensor:
        spec, legal = self.network.spec, observation[MASK][:, 0] > 0
        stages = spec.stages or [Stage(spec.choices, mask_shape=(spec.mask_size,))]
        more = {
            a.name: observation[a.name].shape[2] - a.shape[0]
            for a in spec.sets
            if a.name in observation
        }
        sizes = [[size + more.get(stage.picks, 0) for size in stage.choices] for stage in stages]
        has_choice, owners = axes_with_a_choice(legal, stages, sizes)
        pieces = [
            own | ~has[:, None] for own, has in zip(cut(legal, owners), has_choice, strict=True)
        ]
        return torch.cat(pieces, dim=-1)[:, None].float()


def write_onnx(network: BaseNetwork, path: Path, allows_all: bool) -> None:
    """One step: each of `spec.acting_arrays` as [B,1,*shape], and the state -> logits and state.

    An `AutoregressiveHead` adds its action. A set may have any number of rows, so give it two or more here.
    With `allows_all`, an empty mask is a full one.
    """
    spec, batch = network.spec, {0: torch.export.Dim.DYNAMIC}
    free = {MASK: 1} if spec.sets else {}  # by an array's name, how many of its sides
    for array in spec.sets:
        free |= {array.name + end: 1 for end in ("", PRESENT, LINKS)}
        free |= {array.name + EDGES + end: len(array.edges) - 1 for end in ("", PRESENT)}
    sides = [
        batch | dict.fromkeys(range(2, 2 + free.get(array.name, 0)), torch.export.Dim.AUTO)
        for array in spec.acting_arrays
    ]
    arrays = [torch.zeros(2, 1, *array.shape) for array in spec.acting_arrays]
    torch.onnx.export(
        _Acting(network, allows_all).eval(),
        (*arrays, torch.zeros(2, network.state_size)),
        path,
        dynamic_shapes=((*sides, batch),),
        opset_version=18,
        external_data=False,
        verbose=False,
    )


def count_gpus() -> int:
    return torch.cuda.device_count()


def keeping_randomness() -> Any:
    """A context after which the framework's generator is as it was."""
    return torch.random.fork_rng(
        [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    )


@contextmanager
def keeping_modes() -> Iterator[None]:
    """For the user's own process: training sets the threads, and a seed the deterministic mode."""
    threads, is_strict = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
    only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        if torch.are_deterministic_algorithms_enabled() != is_strict:  # to set it takes a second
            torch.use_deterministic_algorithms(is_strict, warn_only=only_warns)


def leave_gpus_alone() -> None:
    """Unlike TensorFlow, torch takes none unasked."""


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    # A seed turns on torch's deterministic mode, which would also fill each new tensor with NaN.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
