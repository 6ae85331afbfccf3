"""One episode as a GIF, or as a transcript if the env renders text."""

import io
import logging
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from masked_rnn.errors import FAILURES, EnvError, UserError, env_failed
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.storage.files import write_atomically

from .arena import Keys
from .match import arena_for
from .players import Player

_MOST_STEPS = 1000
_HEADING = "--- step"

logger = logging.getLogger(__name__)


def record(
    path: Path,
    player: Player,
    settings: Settings,
    layout: Layout,
    series: Keys,
    max_steps: int | None,
) -> Path:
    """The first instance of `series`. Gives the file, which for text ends in .txt."""
    steps = min(max_steps or _MOST_STEPS, _MOST_STEPS)
    with closing(arena_for(settings, layout, series)) as arena:
        env = arena.envs[0].env
        wanted = ("ansi", "rgb_array") if path.suffix == ".txt" else ("rgb_array", "ansi")
        metadata = getattr(env, "metadata", None) or {}
        mode = next((m for m in wanted if m in metadata.get("render_modes", ())), None)
        if mode and getattr(env, "render_mode", None) != mode:
            arena.close()
            rendering = settings.with_kwargs({"render_mode": mode})
            with suppress(EnvError):  # it takes no such argument, and may render without it
                arena_for(rendering, layout, series).close()
                settings = rendering

    frames: list[Any] = []
    with closing(arena_for(settings, layout, series, steps)) as arena:

        def watch() -> None:
            copy = arena.envs[0]
            del frames[copy.steps :]  # of an episode that was dropped
            if not copy.was_dropped:
                frame = _render(copy.env)
                heading = f"{_HEADING} {copy.steps}, {arena.caption()}"
                frames.append(f"{heading}\n{frame}\n" if isinstance(frame, str) else frame)

        (episode,) = arena.play(player, 1, watch)
    if episode["cut"]:
        logger.warning(f"The video shows the first {steps:,} steps.")
    if isinstance(frames[0], str):
        return _write(path, ".txt", "".join(frames).encode(errors="backslashreplace"), _HEADING)
    gif, rate = io.BytesIO(), min(metadata.get("render_fps") or 10, 50)  # no viewer shows more
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=1000 / rate, loop=0
    )
    return _write(path, ".gif", gif.getvalue(), "GIF")


def _render(env: Any) -> Any:
    try:
        frame = env.render()
    except FAILURES as error:
        has_none = isinstance(error, NotImplementedError | AttributeError)
        if getattr(env, "render_mode", None) or not has_none:
            raise env_failed("The env's render() failed.", error) from error
        frame = None
    if isinstance(frame, str | io.StringIO):
        return frame if isinstance(frame, str) else frame.getvalue()
    pixels = np.squeeze(frame) if np.shape(frame)[2:] == (1,) else np.asarray(frame)
    if (
        pixels.dtype.kind not in "iuf"
        or pixels.ndim < 2
        or pixels.shape[2:] not in ((), (3,), (4,))
    ):
        raise UserError(
            f"The env renders neither frames nor text: render() gave {frame!r:.60}. For --video, "
            'list "rgb_array" or "ansi" in its metadata["render_modes"], and take render_mode as '
            "an argument."
        )
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = 255 * pixels
    # With a palette, a frame takes a third of the memory.
    return (
        Image.fromarray(pixels.astype(np.uint8))
        .convert("RGB")
        .quantize(method=Image.Quantize.FASTOCTREE)
    )


def _write(asked: Path, suffix: str, data: bytes, start: str) -> Path:
    path = asked.with_suffix(suffix)
    if path != asked and path.exists() and not path.read_bytes().startswith(start.encode()):
        raise UserError(
            f"What the env renders goes to {path}, which exists. Give --video another name."
        )
    write_atomically(path, data)
    return path
