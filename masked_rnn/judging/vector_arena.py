"""Play one episode in each row of a vector env. Later ones would favour the rows that end soon."""

from collections.abc import Sequence

import numpy as np

from masked_rnn.envs.canonical import CanonicalEnv
from masked_rnn.envs.group import EnvGroup
from masked_rnn.envs.instances import digest
from masked_rnn.envs.seat import Seat
from masked_rnn.envs.vector import Vector
from masked_rnn.steps.figures import Figures, read_info

from .players import Chance, Player, Rule


def play_rows(env: CanonicalEnv, player: Player, seeds: Sequence[int], count: int) -> list[Figures]:
    """The episodes of the first `count` rows, or none if the env fails and is made anew."""
    rows, actions = Vector(env), env.layout.actions
    group, rng = EnvGroup(rows), np.random.default_rng([seeds[0], 2])
    outcome = group.reset(seeds)
    seats = dict(enumerate(_seat(env, seed) for seed in seeds[:count]))
    _show(seats, group, player)
    # A natively batched env draws all its rows from the first seed.
    own = seeds if env.env.vector.has_copies else [seeds[0]] * count
    episodes: list[Figures] = [{"seed": own[row], "start": digest(seats[row])} for row in seats]
    illegal, returns, steps = np.zeros(rows.size), np.zeros(rows.size), 0
    while playing := list(seats):
        masks = group.own_masks()
        masks = group.masks if masks is None else masks
        chosen = actions.random_each(masks, rng)  # the other rows must go on too
        given = masks if isinstance(player, Chance) else group.masks
        chosen[playing] = player.choose(list(seats.values()), given[playing])
        illegal[playing] += group.are_illegal(chosen)[playing]
        outcome, steps = group.step(chosen), steps + 1
        if outcome.restarts:
            return []
        returns += outcome.rewards
        for row in playing:
            if row in outcome.episodes or steps >= env.cut_at:
                so_far = {"return": float(returns[row]), "length": steps, "dead_end": False}
                episodes[row] |= outcome.episodes.get(row) or so_far | _info_of(rows, row)
                episodes[row] |= {
                    "cut": row not in outcome.episodes,
                    "illegal_actions": illegal[row],
                }
                del seats[row]
        _show(seats, group, player)
    return episodes


def _seat(env: CanonicalEnv, seed: int) -> Seat:
    seat = Seat()
    seat.settings, seat.env = env.settings, env.env
    seat.layout, seat.leaves = env.layout, env.leaves
    seat.rng, seat.steps = np.random.default_rng([seed, 1]), -1
    return seat


def _show(seats: dict[int, Seat], group: EnvGroup, player: Player) -> None:
    tick, rows = group.tick, group.rows
    assert isinstance(rows, Vector)
    for row, seat in seats.items():
        seat.arrays, seat.mask = [array[row] for array in tick.arrays], tick.masks[row]
        seat.reward, seat.steps = float(tick.rewards[row]), seat.steps + 1
        if isinstance(player, Rule):
            seat.observation, seat.info = rows.as_given(row)


def _info_of(rows: Vector, row: int) -> Figures:
    return read_info(rows.as_given(row)[1], rows.settings.env.info_paths)
