"""Between the host and a GPU, with as few waits as can be."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """In its own type, so frames travel as bytes. On the CPU it shares the array's memory."""
    tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else array
    if tensor.device == device:
        return tensor
    if tensor.is_cpu and device.type == "cuda":  # only from pinned memory does a copy not wait
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_host(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """With one wait, however many they are."""
    if len(tensors) == 1 and tensors[0].is_cpu:
        return [tensors[0].detach().numpy()]
    copies = [tensor.detach().to("cpu", non_blocking=tensor.is_cuda) for tensor in tensors]
    for device in {tensor.device for tensor in tensors if tensor.is_cuda}:
        torch.cuda.current_stream(device).synchronize()
    return [copy.numpy() for copy in copies]
