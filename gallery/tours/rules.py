"""Two classic rules. As a program, it writes instances.jsonl with each instance's proven optimum."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np


def nearest(env: Any) -> int:
    return _nearest_open(env.distances, env.order)


class TwoOpt:
    """It plans a nearest-neighbour tour, and reverses stretches of it for as long as that helps."""

    def __init__(self, env: Any) -> None:
        order, way = [0], env.distances.tolist()
        while len(order) < env.count:
            order.append(_nearest_open(env.distances, order))
        order, before = [*order, 0], None
        while order != before:
            before = list(order)
            for i, j in itertools.combinations(range(1, env.count), 2):
                a, b, c, d = order[i - 1], order[i], order[j], order[j + 1]
                if way[a][c] + way[b][d] < way[a][b] + way[c][d] - 1e-9:
                    order[i : j + 1] = order[j : i - 1 : -1]
        self.plan = iter(order[1:])

    def __call__(self, obs: Any, info: Any) -> int:
        return next(self.plan)


def _nearest_open(distances: np.ndarray, order: list[int]) -> int:
    ways = distances[order[-1]].copy()
    ways[order] = np.inf
    return int(ways.argmin())


def optimum(distances: np.ndarray) -> float:
    """An integer program: each city has two roads. Each loop that leaves cities out is then forbidden."""
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse.csgraph import connected_components

    cities, ends = np.arange(len(distances)), np.array(np.triu_indices(len(distances), 1))
    rules = [LinearConstraint((ends == cities[:, None, None]).any(axis=1), 2, 2)]
    while True:
        best = milp(
            distances[*ends],
            constraints=rules,
            integrality=1,
            bounds=(0, 1),
            options={"mip_rel_gap": 0},
        )
        roads = np.zeros_like(distances)
        roads[*ends] = best.x.round()
        loops, labels = connected_components(roads, directed=False)
        if loops == 1:
            return float(best.fun)
        inside = labels[ends] == np.arange(loops)[:, None, None]
        rules.append(LinearConstraint(inside.all(axis=1), ub=np.bincount(labels) - 1))


if __name__ == "__main__":
    from env import Tour

    tour, lines = Tour(), []
    for seed in range(2**30, 2**30 + 500):  # training has the seeds below
        tour.reset(seed=seed)
        lines.append(json.dumps({"seed": seed, "reference": round(optimum(tour.distances), 6)}))
    Path(__file__).with_name("instances.jsonl").write_text("\n".join(lines) + "\n")
