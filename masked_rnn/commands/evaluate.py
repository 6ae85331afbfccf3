"""`evaluate`: play a stored policy through `Agent`, as a deployment would."""

import json
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from masked_rnn.envs.instances import Instances, same_instances
from masked_rnn.errors import UserError
from masked_rnn.judging.arena import Arena
from masked_rnn.judging.episodes_file import write_episodes
from masked_rnn.judging.match import arena_for
from masked_rnn.judging.players import Chance, Player, Rule, Trained
from masked_rnn.judging.scores import paired_difference
from masked_rnn.judging.without_critic import acting_layout, without_critic
from masked_rnn.settings import Settings
from masked_rnn.settings.fixed import require_same_network
from masked_rnn.settings.reader import assign
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.figures import Figures
from masked_rnn.storage.metrics import read_rows
from masked_rnn.storage.policy import StoredPolicy, acting_settings, holds_all_settings, is_of_rllib
from masked_rnn.storage.resumes import read_resumes, went_on_unjudged
from masked_rnn.storage.run import Run
from masked_rnn.storage.trust import refusal

from .console import Console, spell, table
from .options import as_trained, foreign_in, named_by, require_suffix, settings_from


def run(arguments: Namespace, console: Console) -> int:
    def show(results: dict[str, Figures]) -> None:
        console.result(json.dumps(as_one(results)) if arguments.json else _as_tables(results))

    evaluate(arguments, console, show)
    return 0


def as_one(results: dict[str, Figures]) -> Figures:
    return results["policy"] | {name: x for name, x in results.items() if name != "policy"}


def evaluate(
    arguments: Namespace, console: Console, show: Callable[[Any], None] = lambda results: None
) -> dict[str, Figures]:
    """Those of the policy, the baseline and their difference. They show before a file can fail."""
    _check_options(arguments)
    project = arguments.project
    folder = Run(arguments.run).best if arguments.best else arguments.run
    policy = vars(arguments).get("policy") or StoredPolicy.load(project, folder)
    if arguments.against is not None and not policy.layout.players:
        raise UserError("--against is for games, and this env has one player. Use --baseline.")
    # Here --seed is not train.seed.
    changes = Namespace(**vars(arguments) | {"seed": None})
    trained = as_trained(policy.settings, folder)
    if trained is None and is_of_rllib(folder) and "env.id" not in named_by(changes):
        raise UserError(
            f"{folder} is a checkpoint, whose policy does not say which env it was trained on. Name "
            "that with --env, and its arguments with --set env.kwargs.KEY=..."
        )
    if trained is None:
        console.note(f"note: {folder} is not in its run's folder, so config.toml gives the env.")
    elif trained.env.curriculum:
        console.note("note: The env has the arguments of the curriculum's last stage.")
        trained = trained.at_last_stage()
    settings = without_critic(_settings_for(policy, trained, folder, changes))
    project.framework.use_threads(settings.train.threads)
    players: dict[str, Player] = {"policy": Trained(policy, arguments.sample)}
    if (rule := arguments.baseline) is not None:
        players["baseline"] = Chance() if rule == "random" else Rule(rule, "baseline")
    place = settings, acting_layout(policy.layout), (arguments.seed,), arguments.max_steps
    if arguments.video:
        from masked_rnn.judging.video import record

        console.note(
            f"Wrote the first episode to {record(arguments.video, players['policy'], *place)}."
        )

    with closing(arena_for(*place)) as arena:
        if arena.instances.are_replayed and not settings.eval.same_instances:
            is_old = holds_all_settings(policy.settings)
            is_own = bool(trained and not foreign_in(trained, changes, folder, is_old))
            if _meets_training(arena.instances, settings, trained, place[1], is_own):
                raise same_instances("--set env.kwargs.KEY=...")
        episodes = {
            title: _play(arena, player, title, arguments.episodes, console)
            for title, player in players.items()
        }
        results = {title: arena.score(played) for title, played in episodes.items()}
        results["policy"] |= arena.examine(policy)
    names = list(settings.env.info_paths)
    if baseline := episodes.get("baseline", []):
        # A single instance, played once, is set against each of the other's tries.
        count = max(map(len, episodes.values()))
        episodes = {title: own * (count // len(own)) for title, own in episodes.items()}
        baseline = episodes["baseline"]
        results["difference"] = paired_difference(episodes["policy"], baseline, names)
        _warn_if_unpaired(episodes["policy"], baseline, console)
    show(results)
    if arguments.episodes_file:
        write_episodes(arguments.episodes_file, episodes["policy"], baseline, names)
    return results


def _settings_for(
    policy: StoredPolicy, trained: Settings | None, folder: Path, arguments: Namespace
) -> Settings:
    if any(n.startswith("eval.") and n != "eval.same_instances" for n in named_by(arguments)):
        raise UserError("[eval] is for training. Here, use --set env.kwargs.KEY=... or --episodes.")
    if "env.curriculum" in named_by(arguments):
        raise UserError("env.curriculum is for training. Here, use --set env.kwargs.KEY=...")
    own = policy.settings
    # What only training reads can name no code here.
    inherited = {"eval.kwargs": {}, "eval.metric": "auto", "players.opponents": "self", "rllib": {}}
    if trained is None:
        inherited |= acting_settings(own, own.custom.model_fields_set)
        # --set must come after the curriculum, and so replace what that gives.
        last = settings_from(arguments, None, inherited).at_last_stage()
        inherited |= {"env.kwargs": last.env.kwargs, "env.curriculum": ()}
    settings = settings_from(arguments, trained, inherited)
    if foreign := foreign_in(settings, arguments, folder, holds_all_settings(own)):
        raise refusal(foreign, folder)
    unknown = own.model_copy(update={"custom": settings.custom})
    require_same_network(trained or unknown, settings, "in evaluate")
    # As in training, they are what sets these instances apart.
    named: dict[str, Any] = {"env": {"kwargs": {}}}
    for name, value in named_by(arguments).items():
        assign(named, name, value)
    held_out = settings.eval.model_copy(update={"kwargs": named["env"]["kwargs"]})
    return settings.model_copy(update={"eval": held_out})


def _meets_training(
    instances: Instances,
    settings: Settings,
    trained: Settings | None,
    layout: Layout,
    may_be_made: bool,
) -> bool:
    """Where training's env cannot be asked, only other arguments count as other instances."""
    trained = trained and without_critic(trained)
    is_changed = trained and (trained.env, trained.custom) != (settings.env, settings.custom)
    answer = (
        instances.are_met_by(trained, layout) if trained and is_changed and may_be_made else None
    )
    if answer is not None:
        return answer
    return trained.env.kwargs == settings.env.kwargs if trained else not settings.eval.kwargs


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
            f"note: For the {title}, {cut} of {len(episodes)} episodes were cut, and count with their "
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


def _as_tables(results: dict[str, Figures]) -> str:
    ours = dict(results["policy"])
    by_player = ours.pop("players", None)
    overall = _as_text(results | {"policy": ours})
    return f"{overall}\n\n{_as_text(by_player, True)}" if by_player else overall


def _as_text(results: dict[str, Figures], has_heading: bool = False) -> str:
    rows = [["", *results]] if has_heading or len(results) > 1 else []
    for name in next(iter(results.values())):
        title = (
            name if name.startswith("info/") else name.replace("_", " ").replace(" ci", " ci 95%")
        )
        rows.append([title, *(spell(r[name]) if name in r else "" for r in results.values())])
    return table(rows)
