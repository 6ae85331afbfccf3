"""`python -m scaffold.reference` writes docs/settings.md from config.toml's help and the schema."""

import tempfile
from pathlib import Path
from typing import Any

from masked_rnn.settings import Settings

from .template import ROOT, WITHOUT_NETWORK, render

PAGE = ROOT / "docs" / "settings.md"

_BEFORE = """\
<!-- Written by `python -m scaffold.reference`. Edit templates/config.toml.jinja. -->
# Settings

Settings live in a project's `config.toml`. `--config FILE` reads another file, and
`--set section.key=value` changes one setting for one command. An unknown key is refused with the
nearest known one. These are the values of a project made with the default answers. One for
[several players](games.md) also has `[players]`, and starts with
`eval.every_steps = 25_000`, `eval.episodes = 100` and `eval.metric = "auto"`. In a game, those 100 episodes
are [an upper limit](games.md#judge-it).
"""
_AFTER = """
With `env.mask_format = "forbidden"`, the mask holds flags in which 1 is illegal.

## Values that suit themselves

A setting whose default is `"auto"` also takes a number. `check` prints what each comes to, and a run stores
those numbers, so a resume keeps them. [Train](training.md#how-far-it-looks-ahead) has the rules.
## `[custom]`

[Your own settings](customizing.md#a-setting), as `CustomSettings` in `custom.py` declares them.

## `[rllib]`

Any other attribute of RLlib's `AlgorithmConfig`, checked by name and type. Beside RLlib's defaults, a
project sets `grad_clip = 0.5` (by global norm), `vf_loss_coeff = train.value_weight` and `clip_param = 0.2`, and for
PPO `lambda_ = train.gae_lambda`, no KL term and no clip on the value loss.

- A setting that would do nothing, because it is deprecated or belongs to another API stack, algorithm
  or kind of training, is passed over with a notice that names what to use.
- `lr` and `entropy_coeff` take a schedule, `[[step, value], ...]`, on every back end.
- `use_kl_loss = true` turns the KL term on, with RLlib's `kl_coeff`.
- `callbacks_class` is `module.Class`. See [callbacks](training.md#callbacks-and-rllibs-evaluation).

## Limits that join several settings

- `max_seq_len` ≤ `minibatch_size` ≤ `batch_size`.
- PPO gives each env `batch_size / (workers × envs_per_worker)` steps of a batch, so no sequence is
  much longer. If that is under `max_seq_len`, `check` and `train` say so, and which setting to change.
- `obs_key`, `branch_keys` and `mask_key` all differ.
- A network has at most about 500 million weights, and a batch or an update must fit in the machine's memory.
"""


def settings_page() -> str:
    for_games = "".join(_config_for("multi").partition("\n[players]")[1:])
    config = _config_for("single") + for_games
    sections: Any = Settings.model_fields
    rows, meaning = [], ""
    for line in config.splitlines():
        if line.startswith("["):
            meaning = ""
            fields = sections[line.strip("[]")].annotation.model_json_schema()["properties"]
            rows += [
                f"\n## `{line}`\n",
                "| key | default | allowed | meaning |",
                "| --- " * 4 + "|",
            ]
        elif line.startswith("#"):
            meaning = f"{meaning} {line.removeprefix('# ')}".strip()
        elif line:
            key, _, default = line.partition(" = ")
            allowed = _allowed({"enum": WITHOUT_NETWORK.cores} if key == "core" else fields[key])
            rows.append(f"| `{key}` | `{default}` | {allowed} | {meaning} |")
            meaning = ""
    return _BEFORE + "\n".join(rows) + "\n" + _AFTER


def _config_for(players: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        render(Path(scratch), {"project_name": "my-agent", "players": players})
        return Path(scratch, "config.toml").read_text(encoding="utf-8").partition("\n[custom]")[0]


def _allowed(field: dict[str, Any]) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "$ref" in field:
        return "a table with `from_step` and `kwargs`"
    if "type" not in field and "anyOf" not in field:
        return "a key, a list of nested keys, or a table of those"
    if "anyOf" in field:
        is_key = field["anyOf"][0]["type"] == "string"
        return (
            "a key, or a list of nested keys" if is_key else "a table, or `true` or `false` for all"
        )
    if field["type"] == "array":
        count = f"up to {field['maxItems']} items" if "maxItems" in field else "any number of items"
        return f"{count}, each {_allowed(field['items'])}"
    if field["type"] in ("integer", "number"):
        # Pydantic keeps its own names for the bounds of a field that has a validator.
        low, high = field.get("minimum", field.get("ge")), field.get("maximum", field.get("le"))
        if below := field.get("exclusiveMaximum", field.get("lt")):
            high = below - 1
        return f"{low} or more" if high is None else f"{low} to {high:,}"
    return {"string": "text", "boolean": "`true`, `false`", "object": "a table"}[field["type"]]


if __name__ == "__main__":
    PAGE.write_text(settings_page(), encoding="utf-8", newline="\n")
