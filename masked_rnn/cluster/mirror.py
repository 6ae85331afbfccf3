"""Carry a run's folder between the user's node and another, which may share no disk with it."""

from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from masked_rnn.storage.files import write_atomically

Files = dict[str, bytes]  # by their paths within the folder


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def fetch(node: str, there: Path, here: Path) -> None:
    _write(here, _on(node, _read, there))


def send(here: Path, node: str, there: Path) -> None:
    _on(node, _write, there, _read(here))


def _on(node: str, function: Any, *arguments: Any) -> Any:
    place = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.get(ray.remote(num_cpus=0, scheduling_strategy=place)(function).remote(*arguments))


def _read(folder: Path) -> Files:
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def _write(folder: Path, files: Files) -> None:
    for events in folder.glob("events.out.tfevents.*"):  # a resume writes them under a new name
        events.unlink()
    # As in a save, no kill leaves a policy without its checkpoint, or that without its settings.
    for name in sorted(files, key=lambda name: ("/" in name, name)):
        write_atomically(folder / name, files[name])
