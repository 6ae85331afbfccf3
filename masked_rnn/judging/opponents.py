"""Fixed opponents, and the sides that a policy takes against them."""

from pathlib import Path

from masked_rnn.environ import locate
from masked_rnn.envs.loading import find_callable
from masked_rnn.errors import UserError, did_you_mean
from masked_rnn.games.teams import teams_of
from masked_rnn.settings import Settings
from masked_rnn.spaces.layout import Layout
from masked_rnn.storage.policy import StoredPolicy

from .players import Chance, Player, Rule, Trained
from .without_critic import acting_layout

Opponent = StoredPolicy | str  # it can be sent to a worker

_JUDGE = "--against (players.judge_against)"


def opponent_in_training(settings: Settings, layout: Layout) -> Opponent | None:
    """None for the policy itself, and for its copies."""
    if (name := settings.players.opponents) in ("self", "pool"):
        return None
    return _find(name, settings, layout, "players.opponents", ("self", "pool", "random"))


def opponent_in_judging(settings: Settings, layout: Layout) -> Opponent | None:
    """None for the policy itself."""
    name = settings.players.judge_against
    if name == "auto":
        name = "random" if len(teams_of(layout, settings)) > 1 else "self"
    return None if name == "self" else _find(name, settings, layout, _JUDGE, ("random", "self"))


def _find(
    name: str, settings: Settings, layout: Layout, setting: str, words: tuple[str, ...]
) -> Opponent:
    """`words` are those that `setting` takes, for the message."""
    folder = locate(Path(name).expanduser())
    if name == "random" or (":" in name and not folder.is_dir()):
        if name != "random":
            find_callable(name, setting)
        return name
    if not folder.is_dir():
        raise UserError(
            f"{setting} takes {', '.join(words)}, a run folder or module:callable, and there is no "
            f"folder {name}.{did_you_mean(name, words)}"
        )
    try:
        policy = StoredPolicy.load(settings.project, folder)
    except UserError as fault:
        raise UserError(f"{setting} cannot play {name}. {fault}") from fault
    try:
        acting_layout(policy.layout).fitted_to(acting_layout(layout))
    except UserError as fault:
        raise UserError(
            f"{setting} cannot play {name}, which was trained on an env with "
            "other players, spaces or keys. Name a run that reads the same arrays."
        ) from fault
    return policy


def as_player(opponent: Opponent, sample: bool) -> Player:
    if isinstance(opponent, StoredPolicy):
        return Trained(opponent, sample)
    return Chance() if opponent == "random" else Rule(opponent, "opponent")


def sides_of(layout: Layout, settings: Settings) -> tuple[tuple[str, ...], ...]:
    """The teams. If all are one, each player in turn, with the "opponent" as its partners."""
    teams = teams_of(layout, settings)
    return teams if len(teams) > 1 else tuple((player,) for player in teams[0])
