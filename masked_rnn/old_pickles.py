"""Open RLlib's checkpoints from when a project held the runtime, and pickles named its modules.

RLlib unpickles them itself, so the only place to migrate them is the import that `pickle` makes.
"""

import dis
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .project import Project

# From a module of the project to the runtime's. A class that moves again must move here too.
_HOMES = {
    "network.anchor": "rllib.{framework}.anchor",
    "network.spec": "spec",
    "rllib.adapter": "rllib.{adapter}",
    "rllib.backend": "rllib.{stack}.algorithms",
    "rllib.diagnostics": "rllib.diagnostics",
    "rllib.episode_runner": "rllib.new.episode_runner",
    "rllib.game_runner": "rllib.new.game_runner",
    "rllib.learners": "rllib.new.learners",
    "rllib.magnet": "rllib.new.magnet",
    "rllib.runner": "rllib.new.runner",
    "rllib.self_play": "rllib.new.self_play",
    "rllib.training_env": "rllib.training_env",
    "settings.schema": "settings.schema",
    "storage.policy": "storage.policy",
    "wrapping.action_parts": "spaces.action_parts",
    "wrapping.actions": "spaces.actions",
    "wrapping.layout": "spaces.layout",
    "wrapping.leaves": "spaces.leaves",
    "wrapping.normalizing": "steps.normalizing",
    "wrapping.sets": "spaces.table",
    "wrapping.statistics": "steps.statistics",
    "wrapping.survey": "envs.survey",
}
_PACKAGES = {name.partition(".")[0] for name in _HOMES}


def read_old_pickles(package: str, load_project: Callable[[], Project]) -> None:
    """Lets `pickle` find the modules that `package` had. Until it has, an `import` of one fails."""
    sys.meta_path.append(_Finder(package, load_project))


@dataclass(frozen=True)
class _Finder:
    package: str
    load_project: Callable[[], Project]

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package != self.package or rest not in {*_HOMES, *_PACKAGES} or _is_plain_import():
            return None
        loader: Any = self
        return ModuleSpec(name, loader, is_package=rest in _PACKAGES)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if home := _HOMES.get(module.__name__.partition(".")[2]):
            project = self.load_project()
            framework, is_new = project.framework_name, project.is_new_stack
            adapter, stack = ("new.module", "new") if is_new else (f"{framework}.model_v2", "old")
            home = home.format(framework=framework, adapter=adapter, stack=stack)
            for name, value in vars(importlib.import_module(f".{home}", __package__)).items():
                if not name.startswith("__"):
                    migrate = _MIGRATIONS.get(name)
                    setattr(module, name, migrate(value, project) if migrate else value)


def _is_plain_import() -> bool:
    """By a statement or through importlib. `pickle` calls `__import__`."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals is vars(sys.modules["_frozen_importlib"]):
        frame = frame.f_back
    is_statement = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("IMPORT")
    return is_statement or frame.f_globals.get("__package__") == "importlib"


def _with_defaults(today: Any, project: Project) -> type:
    """For the fields that a model has gained since."""

    class Model(today):
        def __setstate__(self, state: dict[str, Any]) -> None:
            fields = vars(today.model_construct(**state["__dict__"]))
            object.__setattr__(self, "__class__", today)
            today.__setstate__(self, state | {"__dict__": fields})

    return Model


# These three did not carry the project then.


def _settings(today: Any, project: Project) -> type:
    class Settings(today):
        def __setstate__(self, state: dict[str, Any]) -> None:
            from .settings.reader import build_settings

            sections = state["__dict__"]
            table = {n: x if n in ("custom", "rllib") else dict(x) for n, x in sections.items()}
            object.__setattr__(self, "__class__", today)
            today.__setstate__(self, build_settings(project, table).__getstate__())

    return Settings


def _module(today: Any, project: Project) -> type:
    class MaskedModule(today):
        def setup(self) -> None:
            self.model_config["project"] = project
            super().setup()

    return MaskedModule


def _model(today: Any, project: Project) -> type:
    from ray.rllib.models import ModelCatalog

    distribution = sys.modules[today.__module__].ChoicesDistribution
    ModelCatalog.register_custom_action_dist(f"{project.package}.rllib.adapter", distribution)

    class MaskedModel(today):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, project=project, **options)

    return MaskedModel


_MIGRATIONS = {
    **dict.fromkeys(["Actions", "Layout", "Leaf", "Part", "Table"], _with_defaults),
    "Settings": _settings,
    "MaskedModule": _module,
    "MaskedModel": _model,
}
