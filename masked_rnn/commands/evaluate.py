"""`evaluate`: play a stored policy through `Agent`, as a deployment would."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from masked_rnn.envs.instances import Instances, same_instances
from masked_rnn.errors import UserError
from masked_rnn.judging.arena import Arena
from masked_rnn.judging.episodes_file import write_episodes
from masked_rnn.judging.instances_file import by_kwargs
from masked_rnn.judging.listed import ListedArena
from masked_rnn.judging.match import arena_for
from masked_rnn.judging.players import Chance, Player, Rule, Trained
from masked_rnn.judging.scores import paired_difference, score
from masked_rnn.judging.without_critic import without_critic
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.steps.figures import Figures
from masked_rnn.storage.policy import holds_all_settings

from .console import Console, spell, table
from .options import foreign_in, require_suffix
from .stored import Task, load_task

_EPISODES = 100


class Results(NamedTuple):
    policy: Figures
    baselines: dict[str, Figures]
    differences: dict[str, Figures]  # the policy's figures less each baseline's


def run(arguments: Namespace, console: Console) -> int:
    def show(results: Results) -> None:
        console.result(json.dumps(as_one(results)) if arguments.json else _as_tables(results))

    evaluate(arguments, console, show)
    return 0


def as_one(results: Results) -> Figures:
    """With several baselines, each has its difference with it."""
    policy, baselines, differences = results
    if len(baselines) > 1:
        each = {name: own | {"difference": differences[name]} for name, own in baselines.items()}
        return policy | {"baselines": each}
    return policy | baselines | ({"difference": differences["baseline"]} if baselines else {})


def evaluate(
    arguments: Namespace, console: Console, show: Callable[[Results], None] = lambda results: None
) -> Results:
    """They show before a file can fail."""
    _check_options(arguments)
    task = load_task(arguments, console)
    settings, ours = task.settings, Trained(task.policy, arguments.sample)
    rules = _baselines(arguments.baseline or [])
    players = {"policy": ours} | rules
    place = settings, task.layout, (arguments.seed,), arguments.max_steps
    if arguments.video:
        from masked_rnn.judging.video import record

        console.note(f"Wrote the first episode to {record(arguments.video, ours, *place)}.")

    names = list(settings.env.info_paths)
    if task.listed:
        episodes = _play_listed(task, players, arguments, console)
        names += ["gap"] * any(instance.reference is not None for instance in task.listed)
        scores = {title: score(played, names) for title, played in episodes.items()}
    else:
        with closing(arena_for(*place)) as arena:
            _require_held_out(arena, task)
            count = arguments.episodes or _EPISODES
            episodes = {
                title: _follow(arena.play(player, count), title, count, console)
                for title, player in players.items()
            }
            scores = {title: arena.score(played) for title, played in episodes.items()}
            scores["policy"] |= arena.examine(task.policy)
    for title, player in players.items():
        _note_cuts(episodes[title], title, player, console)

    # A single instance, played once, is set against each of the other's tries.
    count = max(map(len, episodes.values()))
    episodes = {title: own * (count // len(own)) for title, own in episodes.items()}
    played = episodes.pop("policy")
    differences = {title: paired_difference(played, own, names) for title, own in episodes.items()}
    for theirs in episodes.values():
        _warn_if_unpaired(played, theirs, console)
    show(results := Results(scores.pop("policy"), scores, differences))
    if arguments.episodes_file:
        write_episodes(arguments.episodes_file, played, episodes, names)
    return results


def _baselines(rules: Sequence[Any]) -> dict[str, Player]:
    """By title: "baseline" if there is one, and else each as it was named."""
    players: dict[str, Player] = {}
    for rule in rules:
        title = rule if isinstance(rule, str) else getattr(rule, "__name__", type(rule).__name__)
        while title in (*players, "policy"):
            title += "'"
        players[title] = Chance() if rule == "random" else Rule(rule, "baseline")
    return {"baseline": players.popitem()[1]} if len(players) == 1 else players


def _play_listed(
    task: Task, players: dict[str, Player], arguments: Namespace, console: Console
) -> dict[str, list[Figures]]:
    episodes: dict[str, list[Any]] = {title: [None] * len(task.listed) for title in players}
    with console.progress("instances", len(task.listed) * len(players), "episodes") as bar:
        for group in by_kwargs(task.listed):
            indices, instances = zip(*group, strict=True)
            arena = ListedArena(task.settings, task.layout, instances, arguments.max_steps)
            with closing(arena):
                for title, player in players.items():
                    played = arena.play(player, len(instances))
                    for index, episode in zip(indices, played, strict=True):
                        episodes[title][index] = episode
                        bar.update()
    return episodes


def _require_held_out(arena: Arena, task: Task) -> None:
    if arena.instances.are_replayed and not task.settings.eval.same_instances:
        is_old, trained = holds_all_settings(task.policy.settings), task.trained
        is_own = bool(trained and not foreign_in(trained, task.changes, task.folder, is_old))
        if _meets_training(arena.instances, task.settings, trained, task.layout, is_own):
            raise same_instances("--set env.kwargs.KEY=...")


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
    require_suffix("--episodes-file", arguments.episodes_file, ".csv")
    require_suffix("--video", arguments.video, ".gif", ".txt")
    if arguments.video and arguments.instances is not None:
        raise UserError(
            "--video does not go with --instances. Name one with --set env.kwargs.KEY=..."
        )


def _follow(episodes: Iterator[Figures], title: str, count: int, console: Console) -> list[Figures]:
    try:
        return list(console.progress(title, count, "episodes", episodes))
    except BaseException as error:
        if title != "policy":
            error.add_note(f"The {title} was playing.")
        raise


def _note_cuts(episodes: Sequence[Figures], title: str, player: Player, console: Console) -> None:
    if cut := sum(episode["cut"] for episode in episodes):
        console.note(
            f"note: For the {title}, {cut} of {len(episodes)} episodes were cut, and count with their "
            "return so far. --max-steps sets that."
            + " The likeliest actions may go round in circles: try --sample."
            * (title == "policy" and not player.draws)
        )


def _warn_if_unpaired(ours: Sequence[Figures], theirs: Sequence[Figures], console: Console) -> None:
    if count := sum(a["start"] != b["start"] for a, b in zip(ours, theirs, strict=True)):
        console.note(
            f"note: {count} of {len(ours)} episodes began differently for the baseline, so the "
            "difference holds more luck. Let the env draw each instance from reset(seed=...)."
        )


def _as_tables(results: Results) -> str:
    ours, baselines, differences = dict(results.policy), results.baselines, results.differences
    by_player = ours.pop("players", None)
    if len(baselines) > 1:
        gaps = _as_text({f"policy - {title}": own for title, own in differences.items()})
        tables = [_as_text({"policy": ours} | baselines), gaps]
    else:
        gap = {"difference": differences["baseline"]} if baselines else {}
        tables = [_as_text({"policy": ours} | baselines | gap)]
    return "\n\n".join(tables + ([_as_text(by_player, True)] if by_player else []))


def _as_text(results: dict[str, Figures], has_heading: bool = False) -> str:
    rows = [["", *results]] if has_heading or len(results) > 1 else []
    for name in next(iter(results.values())):
        title = (
            name if name.startswith("info/") else name.replace("_", " ").replace(" ci", " ci 95%")
        )
        rows.append([title, *(spell(r[name]) if name in r else "" for r in results.values())])
    return table(rows)
