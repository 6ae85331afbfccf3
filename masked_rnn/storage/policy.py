"""`policy/`: all that is needed to act.

policy.json holds the format version, the spaces, and those settings by which it acts. What it says of
the network never changes during a run, so it always fits weights.safetensors, which each save replaces.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from masked_rnn.default import default_project
from masked_rnn.errors import UserError, some_of
from masked_rnn.project import Project
from masked_rnn.settings import Settings
from masked_rnn.settings.fixed import fixed_settings
from masked_rnn.settings.reader import as_table, assign, parse_toml, stored_settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.spaces.roles import of_role
from masked_rnn.steps.statistics import Statistics

from .arrays import read_arrays, write_arrays
from .files import Arrays, damaged, parse_json, write_atomically
from .migrations import FORMAT_VERSION, check_version, migrate_description

_DESCRIPTION, _WEIGHTS = "policy.json", "weights.safetensors"
_OWN_NETWORK = "network_of"  # the package, only if its network/ is not the template's
_EXACT = "settings_as_toml"  # only where JSON cannot hold a value, such as inf
_NO_ID = "an env"  # in place of the env.id, which acting does not need
# Beside the settings that the weights depend on.
_OF_READING = (
    "mask",
    "mask_key",
    "mask_format",
    "mask_attribute",
    "mask_axes",
    "ignore_keys",
    "empty_mask",
)


@dataclass(frozen=True)
class StoredPolicy:
    settings: Settings
    layout: Layout
    weights: Arrays
    statistics: Statistics

    def of_role(self, role: int) -> "StoredPolicy":
        weights, statistics = of_role(self.weights, role), self.statistics.roles[role]
        return StoredPolicy(self.settings, self.layout.roles[role], weights, statistics)

    def for_player(self, player: str | None, option: str) -> "StoredPolicy":
        """The one network that it plays with. `option` is how the user names a player."""
        layout = self.layout
        if player is not None and not layout.players:
            raise UserError(f"This policy is for an env with one player. Leave {option} out.")
        if not (layout.others or layout.knows_seat):
            return self
        roles = {name: index for index, role in enumerate(layout.roles) for name in role.players}
        if player not in roles:
            problem = (
                "The players do not play alike" if player is None else f"{player!r} is unknown"
            )
            raise UserError(f"{problem}. Name one with {option}: {some_of(roles)}.")
        return self.of_role(roles[player])

    def save(self, folder: Path) -> None:
        settings, table = self.settings, dict[str, Any]()
        for name, value in acting_settings(settings, _needed_custom(settings, self.layout)).items():
            assign(table, name, value)
        plain = json.loads(text := json.dumps(table), parse_constant=str)
        description = {
            "format_version": FORMAT_VERSION,
            "settings": plain,
            "spaces": json.loads(self.layout.model_dump_json()),
        }
        if plain != json.loads(text):
            description[_EXACT] = tomli_w.dumps(table)
        if settings.project.has_own_network:
            description[_OWN_NETWORK] = settings.project.package
        write_atomically(folder / _DESCRIPTION, json.dumps(description, indent=1).encode())
        groups = {"weights": self.weights, "statistics": self.statistics.to_arrays()}
        write_arrays(folder / _WEIGHTS, groups)

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / _WEIGHTS).exists()

    @classmethod
    def load(cls, project: Project | None, path: Path) -> Self:
        """`path` is a run folder, or the `policy/` folder of one. None is the default project."""
        folder = path if (path / _DESCRIPTION).is_file() else path / "policy"
        if not (folder / _DESCRIPTION).is_file() and is_of_rllib(path):
            raise UserError(
                f"{path} is a checkpoint of RLlib's with no policy/ folder. If build_config made "
                "its config, open it with Algorithm.from_checkpoint, and save it again. For a "
                "config of your own, act with its module: see docs/own_config.md."
            )
        if not (folder / _DESCRIPTION).is_file():
            raise UserError(
                f"There is no policy in {path}. Name a folder that `train` wrote, such as "
                "runs/first, or its policy/ folder."
            )
        settings, layout = read_description(project, folder)
        groups = read_arrays(folder / _WEIGHTS, layout, required=("weights", "statistics"))
        statistics = Statistics.from_arrays(groups["statistics"], layout)
        return cls(settings, layout, groups["weights"], statistics)


def is_of_rllib(folder: Path) -> bool:
    return any(folder.glob("algorithm_state.*"))


def read_description(project: Project | None, folder: Path) -> tuple[Settings, Layout]:
    file = folder / _DESCRIPTION
    try:
        description = parse_json(file.read_bytes())
        check_version(file, description["format_version"])
        if project is None and (package := description.get(_OWN_NETWORK)):
            raise UserError(
                f"{folder} was trained with the network/ of {package}, which differs from this "
                f"package's. Load it with {package}.Agent."
            )
        migrate_description(description, description["format_version"])
        layout = Layout.model_validate(description["spaces"])
        exact = description.get(_EXACT)
        table = parse_toml(exact, str(file)) if exact else description["settings"]
        table["env"].setdefault("id", _NO_ID)
        return stored_settings(project or default_project(), table, file), layout
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(file, f"{error!r:.200}") from error


def holds_all_settings(stored: Settings) -> bool:
    """Whether those of a loaded policy are complete, as earlier releases stored them."""
    return stored.env.id != _NO_ID


def acting_settings(settings: Settings, custom: Collection[str]) -> dict[str, Any]:
    """By dotted name, with those fields of `[custom]`."""
    env = as_table(settings)["env"]
    own = settings.custom.model_dump(
        mode="json", include=set(custom), by_alias=True, exclude_none=True
    )
    named = fixed_settings(settings) | {f"env.{name}": env[name] for name in _OF_READING}
    return named | {f"custom.{name}": value for name, value in own.items()}


def _needed_custom(settings: Settings, layout: Layout) -> list[str]:
    """Only a layer of the user's can read them. The settings cannot be built without a required one."""
    project = settings.project
    home = getattr(project.cores[settings.model.core], "__module__", "")
    is_stock = home.startswith(("masked_rnn.", f"{project.package}.network."))
    is_read = project.has_own_network or not is_stock or any(r.own_encoders for r in layout.roles)
    fields = type(settings.custom).model_fields
    return [name for name, field in fields.items() if is_read or field.is_required()]


def check_weights_fit(stored: Arrays, expected: Arrays) -> None:
    for name in sorted({*stored, *expected}):
        shapes = [
            arrays[name].shape if name in arrays else "absent" for arrays in (stored, expected)
        ]
        if shapes[0] != shapes[1]:
            raise UserError(
                f"The stored weights do not fit the network: {name} is {shapes[0]} in the file "
                f"and {shapes[1]} in the network. Use network/ and custom.py as they were "
                "when the weights were trained."
            )
