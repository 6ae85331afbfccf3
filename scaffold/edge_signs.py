"""What random play shows of a square array beside a table. Each has a row for each step."""

import numpy as np

from masked_rnn.spaces.leaves import Leaf

_BEYOND_CHANCE = 20  # entries that would not be zero, if the zeros lay at random


def is_square(leaf: Leaf) -> bool:
    is_plain = leaf.kind != "categories" and not leaf.listed
    return is_plain and len(leaf.shape) in (2, 3) and leaf.shape[0] == leaf.shape[1]


def are_edges(matrix: np.ndarray, present: np.ndarray) -> bool:
    """Both its axes go by the rows: it is symmetric, or empty on its diagonal or for absent rows."""
    is_new = np.append(True, (matrix[1:] != matrix[:-1]).any(axis=(1, 2)))
    matrix, present = matrix[is_new], present[is_new]
    filled, own = matrix != 0, np.eye(matrix.shape[1], dtype=bool)
    between = present[:, :, None] & present[:, None]
    density = filled[between & ~own].mean() if (between & ~own).any() else 0.0
    absent = present[:, :, None] & ~present[:, None]  # the columns of absent rows
    is_symmetric = (
        np.allclose(matrix, matrix.swapaxes(1, 2)) and (filled & ~own).sum() >= _BEYOND_CHANCE
    )
    return bool(
        is_symmetric
        or (not (filled & own).any() and density * present.sum() >= _BEYOND_CHANCE)
        or (not (filled & ~between).any() and density * absent.sum() >= _BEYOND_CHANCE)
    )


def with_neighbours(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Each row's features, and the sums of those at the other ends of its edges."""
    counted = np.dstack([values, values.any(axis=2)])
    return np.dstack([values, matrix @ counted, matrix.swapaxes(1, 2) @ counted])
