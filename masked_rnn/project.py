"""The one value that joins a project to the runtime."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Self, get_args

from .environ import environ
from .errors import UserError
from .spec import NetworkSpec

BackEnd = Literal["torch-new", "torch-old", "tensorflow"]

_CUSTOM_NAMES = ("CustomSettings", "wrap_env", "ENCODERS", "LOSSES")


@dataclass(frozen=True)
class Project:
    """Settings carry it, as `settings.project`, to wherever they go: workers and checkpoints too."""

    network: Callable[[NetworkSpec], Any]
    cores: Mapping[str, Callable[..., Any]]  # what model.core may name
    custom: ModuleType  # custom.py
    configure: Callable[[Any, Any], None]  # changes an AlgorithmConfig, given the settings
    back_end: BackEnd

    def __post_init__(self) -> None:
        if self.back_end not in get_args(BackEnd):
            known = ", ".join(map(repr, get_args(BackEnd)))
            raise UserError(f"back_end is {self.back_end!r}, and should be one of {known}.")
        for name in _CUSTOM_NAMES:
            if not hasattr(self.custom, name):
                raise UserError(
                    f"custom.py has no attribute {name!r}. Keep {', '.join(_CUSTOM_NAMES)} in it."
                )

    @property
    def package(self) -> str:
        """Which is also the name of its command."""
        return self.custom.__name__.rpartition(".")[0]

    @property
    def folder(self) -> Path:
        """Of its package."""
        return Path(inspect.getfile(self.custom)).parent

    @property
    def framework_name(self) -> str:
        return self.back_end.partition("-")[0]

    @property
    def framework(self) -> ModuleType:
        """`torch/framework.py` or `tensorflow/framework.py`, which have the same names."""
        return importlib.import_module(f"{__package__}.{self.framework_name}.framework")

    @property
    def is_new_stack(self) -> bool:
        return self.back_end == "torch-new"

    @cached_property
    def has_own_network(self) -> bool:
        """Whether `network/` differs from the runtime's copy."""
        ours = Path(__file__).with_name(self.framework_name) / "network"
        try:
            theirs = Path(inspect.getfile(self.network)).parent
            return any(
                (ours / name).read_text("utf-8") != (theirs / name).read_text("utf-8")
                for name in ("model.py", "cores.py", "masking.py")
            )
        except (TypeError, OSError, ValueError):
            return True

    def require_new_stack(self, feature: str) -> None:
        if not self.is_new_stack:
            raise UserError(
                f"{feature} needs torch on RLlib's new API stack. Move there with "
                "`copier update --data framework=torch --data api_stack=new`."
            )

    def without_other_frameworks(self) -> AbstractContextManager[None]:
        """RLlib imports each that is installed, which takes seconds. Only for a process of our own."""
        used, unused = ("TORCH", "TF") if self.framework_name == "torch" else ("TF", "TORCH")
        return environ(
            **{f"RLLIB_TEST_NO_{used}_IMPORT": None, f"RLLIB_TEST_NO_{unused}_IMPORT": "1"}
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """The table of cores goes by name too, so that a checkpoint outlives one that it never used."""
        home = getattr(self.network, "__module__", "__main__")
        named = None if home == "__main__" else getattr(sys.modules.get(home), "CORES", None)
        cores = _ByName(f"{home}:CORES") if named is self.cores else self.cores
        custom = _ByName(f"{self.custom.__name__}:")
        return type(self), (self.network, cores, custom, self.configure, self.back_end)


@dataclass(frozen=True)
class _ByName:
    """Unpickles as that module, or that attribute of one."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self.name,)
