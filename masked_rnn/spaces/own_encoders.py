"""Match the keys of `custom.ENCODERS` to the arrays of an observation."""

from collections.abc import Iterator, Mapping, Sequence

from masked_rnn.errors import UserError
from masked_rnn.settings import Settings
from masked_rnn.spec import ArraySpec, OwnEncoderSpec

from .leaves import KeyPath, as_path, path_name


def keys_with_encoders(paths: Sequence[KeyPath], settings: Settings) -> tuple[KeyPath, ...]:
    keys = map(as_path, settings.project.custom.ENCODERS)
    return tuple(key for key in keys if any(_rest(key, p, settings) is not None for p in paths))


def own_encoder(
    key: KeyPath, branch: Mapping[KeyPath, ArraySpec], settings: Settings
) -> OwnEncoderSpec | None:
    """None if the key has no array in this branch."""
    encoders = {
        as_path(given): encoder for given, encoder in settings.project.custom.ENCODERS.items()
    }
    if key not in encoders:
        raise UserError(
            f"This policy was trained with an encoder of its own for {path_name(key)}. Put that "
            "back into ENCODERS in custom.py."
        )
    if hasattr(encoders[key], "training") or hasattr(encoders[key], "built"):
        raise UserError(
            f"ENCODERS of custom.py holds a finished layer for {path_name(key)}. Give its class: "
            "each network builds its own, as Encoder(array, spec)."
        )
    rests = {array: _rest(key, path, settings) for path, array in branch.items()}
    arrays = {rest: array for array, rest in rests.items() if rest is not None}
    if any(array.kind == "set" for array in arrays.values()):
        raise UserError(
            f"ENCODERS of custom.py has an encoder for {path_name(key)}, where env.set_keys names "
            "a set. Take it out of either. To change how rows are encoded, replace SetEncoder in network/model.py."
        )
    return OwnEncoderSpec(encoders[key], arrays) if arrays else None


def unused_encoders(
    used: Sequence[KeyPath], paths: Sequence[KeyPath], settings: Settings
) -> Iterator[str]:
    for key in settings.project.custom.ENCODERS:
        if as_path(key) not in used:
            yield (
                f"ENCODERS[{key!r}] of custom.py is not used. The network reads "
                f"{', '.join(map(path_name, paths))}."
            )


def _rest(key: KeyPath, path: KeyPath, settings: Settings) -> str | None:
    """What follows `key` in `path`. An observation that is one array goes by env.obs_key."""
    path = path or as_path(settings.env.obs_key)
    return "/".join(map(str, path[len(key) :])) if path[: len(key)] == key else None
