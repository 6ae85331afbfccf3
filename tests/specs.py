"""Made-up networks with one of each kind of array, and a critic."""

from dataclasses import replace

import numpy as np

from masked_rnn.spec import ArraySpec, BranchSpec, NetworkSpec, Stage
from masked_rnn.testing.examples import BATCH, STEPS, Example
from masked_rnn.testing.masks import random_mask


def numbers(name, size):
    return ArraySpec(name, "numbers", (size,))


def categories(name, *sizes):
    return ArraySpec(name, "categories", (len(sizes),), sizes)


def rich_spec(core, choices=(4, 3)):
    """Without `choices`, its action is a Box."""
    first = numbers("obs/a", 3), categories("obs/b", 4, 2), ArraySpec("obs/c", "bits", (2, 2))
    second = (
        numbers("obs/d", 2),
        ArraySpec("obs/e", "image", (11, 6, 3)),
        ArraySpec("obs/f", "image", (2, 5, 9), channels_first=True),
    )
    return NetworkSpec(
        branches=(BranchSpec(first), BranchSpec(second)),
        previous=BranchSpec((numbers("prev_reward", 1), categories("prev_action", 5))),
        critic=BranchSpec((numbers("obs/g", 2), categories("obs/h", 3))),
        choices=choices,
        continuous=0 if choices else 2,
        core=core,
        hidden=(16,),
        branch_hidden=(8,),
        core_size=16,
        attention_window=4,  # shorter than the sequences, so that it slides
    )


def with_a_set(spec):
    table = BranchSpec((ArraySpec("obs/rows", "set", (4, 3)),))
    sizes = {"set_hidden": (8,), "set_attention": 1, "set_bins": 3}
    return replace(spec, branches=(*spec.branches, table), **sizes)


def with_stages(spec):
    """Its action is a row, two choices that each depend on the last, and a Box."""
    stages = (
        Stage((5,), mask_shape=(5,), picks="obs/rows"),
        Stage((2,), mask_shape=(5, 2), given=(0,)),
        Stage((3,), mask_shape=(2, 3), given=(1,)),
        Stage(continuous=2),
    )
    return replace(with_a_set(spec), choices=(5, 2, 3), continuous=2, stages=stages)


def random_example(project, spec):
    rng, observations = np.random.default_rng(1), {}
    for array in spec.arrays:
        shape = (BATCH, STEPS, *array.shape)
        if array.kind == "categories":
            observations[array.name] = rng.integers(array.sizes, size=shape)
        elif array.kind == "bits":
            observations[array.name] = rng.integers(2, size=shape, dtype=np.uint8)
        else:
            observations[array.name] = rng.normal(size=shape).astype(np.float32)
    return Example(project, spec, observations | random_mask(spec))
