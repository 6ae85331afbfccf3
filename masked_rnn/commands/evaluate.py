"""`evaluate`: play a stored policy through `Agent`, as a deployment would."""

import json
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from masked_rnn.errors import UserError
from masked_rnn.judging.arena import Arena
from masked_rnn.judging.episodes_file import write_episodes
from masked_rnn.judging.match import arena_for
from masked_rnn.judging.players import Chance, Player, Rule, Trained
from masked_rnn.judging.scores import paired_difference
from masked_rnn.settings.fixed import require_same_network
from masked_rnn.settings.schema import EvalSettings
from masked_rnn.steps.figures import Figures
from masked_rnn.storage.metrics import read_rows
from masked_rnn.storage.policy import StoredPolicy
from masked_rnn.storage.resumes import read_resumes, went_on_unjudged
from masked_rnn.storage.run import Run

from .console import Console, spell, table
from .options import require_suffix, settings_from


def run(arguments: Namespace, console: Console) -> int:
    _check_options(arguments)
    project = arguments.project
    policy = StoredPolicy.load(
        project, Run(arguments.run).best if arguments.best else arguments.run
    )
    stored = policy.settings.model_copy(update={"eval": EvalSettings()})
    # Here --seed is not train.seed.
    settings = settings_from(Namespace(**vars(arguments) | {"seed": None}), stored)
    if arguments.against is not None and not policy.layout.players:
        raise UserError("--against is for games, and this env has one player. Use --baseline.")
    if settings.eval != stored.eval:
        raise UserError("[eval] is for training. Here, use --set env.kwargs.KEY=... or --episodes.")
    require_same_network(policy.settings, settings, "in evaluate")
    project.framework.use_threads(settings.train.threads)
    players: dict[str, Player] = {"policy": Trained(policy, arguments.sample)}
    if (rule := arguments.baseline) is not None:
        players["baseline"] = Chance() if rule == "random" else Rule(rule, "baseline")
    place = settings, policy.layout, (arguments.seed,), arguments.max_steps
    if arguments.video:
        from masked_rnn.judging.video import record

        console.note(
            f"Wrote the first episode to {record(arguments.video, players['policy'], *place)}."
        )

    with closing(arena_for(*place)) as arena:
        episodes = {
            title: _play(arena, player, title, arguments.episodes, console)
            for title, player in players.items()
        }
        results = {title: arena.score(played) for title, played in episodes.items()}
        results["policy"] |= arena.examine(policy)
    names = list(settings.env.info_paths)
    if baseline := episodes.get("baseline", []):
        results["difference"] = paired_difference(episodes["policy"], baseline, names)
        _warn_if_unpaired(episodes["policy"], baseline, console)
    if arguments.json:
        console.result(json.dumps(results.pop("policy") | results))
    else:
        by_player = results["policy"].pop("players", None)
        console.result(
            _as_text(results) + (f"\n\n{_as_text(by_player, True)}" if by_player else "")
        )
    if arguments.episodes_file:
        write_episodes(arguments.episodes_file, episodes["policy"], baseline, names)
    return 0


def _check_options(arguments: Namespace) -> None:
    for option in ("episodes", "max_steps"):
        if (value := getattr(arguments, option)) is not None and value < 1:
            raise UserError(f"--{option.replace('_', '-')} must be 1 or more, not {value}.")
    if not 0 <= arguments.seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}, not {arguments.seed}.")
    require_suffix("--episodes-file", arguments.episodes_file, ".csv")
    require_suffix("--video", arguments.video, ".gif", ".txt")
    if arguments.best and not StoredPolicy.exists(Run(arguments.run).best):
        raise UserError(
            f"{arguments.run} has no best policy. Train with eval.every_steps set, or drop --best."
        )
    if arguments.best and went_on_unjudged(read_rows(arguments.run), read_resumes(arguments.run)):
        raise UserError(
            f"{arguments.run} went on without held-out play, so its best policy was never compared "
            "with the later ones. Resume it with eval.every_steps set, or name the folder "
            f"{Run(arguments.run).best} in place of --best."
        )


def _play(arena: Arena, player: Player, title: str, count: int, console: Console) -> list[Figures]:
    try:
        episodes = list(console.progress(title, count, "episodes", arena.play(player, count)))
    except BaseException as error:
        if title == "baseline":
            error.add_note("The baseline was playing.")
        raise
    if cut := sum(episode["cut"] for episode in episodes):
        console.note(
            f"note: For the {title}, {cut} of {count} episodes were cut, and count with their "
            "return so far. --max-steps sets that."
            + " The likeliest actions may go round in circles: try --sample."
            * (title == "policy" and not player.draws)
        )
    return episodes


def _warn_if_unpaired(ours: Sequence[Figures], theirs: Sequence[Figures], console: Console) -> None:
    if count := sum(a["start"] != b["start"] for a, b in zip(ours, theirs, strict=True)):
        console.note(
            f"note: {count} of {len(ours)} episodes began differently for the baseline, so the "
            "difference holds more luck. Let the env draw each instance from reset(seed=...)."
        )


def _as_text(results: dict[str, Figures], has_heading: bool = False) -> str:
    rows = [["", *results]] if has_heading or len(results) > 1 else []
    for name in next(iter(results.values())):
        title = (
            name if name.startswith("info/") else name.replace("_", " ").replace(" ci", " ci 95%")
        )
        rows.append([title, *(spell(r[name]) if name in r else "" for r in results.values())])
    return table(rows)
