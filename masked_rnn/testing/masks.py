"""Masks for a network of any spec: made up, read along an action, and with a set's rows moved."""

import math

import numpy as np

from masked_rnn.common.legality import cut, masks_of
from masked_rnn.spec import EDGES, LINKS, MASK, PRESENT, NetworkSpec, Stage
from masked_rnn.steps.packing import Observation

from .examples import BATCH, STEPS, part


def random_mask(spec: NetworkSpec) -> Observation:
    """It leaves one action legal at least."""
    rng, steps = np.random.default_rng(2), tuple(np.indices((BATCH, STEPS)))
    stages = spec.stages or [Stage(spec.choices, mask_shape=(spec.mask_size,))]
    if stages[0].is_distinct:  # they share one mask, which has a choice for each
        ranks = rng.random((BATCH, STEPS, *stages[0].choices)).argsort()
        shared = ranks < np.maximum(len(stages), 0.4 * ranks.shape[-1])
        return {MASK: np.tile(shared, len(stages)).astype(np.uint8)}
    spared = [
        rng.integers(stage.choices or 1, size=(BATCH, STEPS, len(stage.choices)))
        for stage in stages
    ]
    masks = []
    for stage, own in zip(stages, spared, strict=True):
        if stage.choices and stage.mask_shape:
            mask = rng.random((BATCH, STEPS, *stage.mask_shape)) < 0.4
            for column in np.moveaxis(own + np.cumsum([0, *stage.choices[:-1]]), -1, 0):
                mask[*steps, *(spared[index][..., 0] for index in stage.given), column] = True
            masks.append(mask.reshape(BATCH, STEPS, -1))
    return {MASK: np.concatenate(masks, axis=-1).astype(np.uint8)} if masks else {}


def forbidden(spec: NetworkSpec, masks: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Flags like the discrete logits: what the masks forbid after the likeliest earlier choices."""
    if not spec.stages:
        return masks == 0
    steps, widths = np.indices(masks.shape[:2]), [sum(stage.choices) for stage in spec.stages]
    likeliest = [own.argmax(axis=-1) if own.size else None for own in cut(logits, widths)]
    sizes = [stage.choices for stage in spec.stages]
    own, flags = masks_of(masks.reshape(-1, spec.mask_size) > 0, spec.stages, sizes), []
    for number, (stage, width) in enumerate(zip(spec.stages, widths, strict=True)):
        if stage.mask_shape:
            mask = own[number].values.reshape(*masks.shape[:2], *stage.mask_shape)
            flags.append(mask[*steps, *(likeliest[index] for index in stage.given)] == 0)
        else:
            flags.append(np.zeros((*masks.shape[:2], width), bool))
        for earlier in likeliest[:number] if stage.is_distinct else ():
            flags[-1][*steps, earlier] = True
    return np.concatenate(flags, axis=-1)


def with_rows_moved(
    spec: NetworkSpec, observations: Observation, name: str, order: np.ndarray
) -> tuple[Observation, np.ndarray]:
    """The observations, and where each logit has gone."""
    result, masks, columns = part(observations), [], []
    for key in (name, name + PRESENT):
        result[key] = result[key][:, :, order]
    if name + LINKS in result:
        result[name + LINKS] = np.append(0, 1 + order.argsort())[result[name + LINKS]]
    elif name + EDGES in result:
        for key in (name + EDGES, name + EDGES + PRESENT):
            result[key] = result[key][:, :, order][:, :, :, order]
    for stage in spec.stages:
        columns.append(np.arange(sum(stage.choices)))
        if stage.picks == name:
            columns[-1][stage.offset : stage.offset + len(order)] = stage.offset + order
    if MASK in result and spec.stages:
        sizes = [math.prod(stage.mask_shape or [0]) for stage in spec.stages]
        for index, mask in enumerate(cut(result[MASK], sizes)):
            if (stage := spec.stages[index]).mask_shape:
                places = np.ix_(*(columns[i] for i in (*stage.given, index)))
                mask = mask.reshape(BATCH, STEPS, *stage.mask_shape)[:, :, *places]
            masks.append(mask.reshape(BATCH, STEPS, mask[0, 0].size))
        result[MASK] = np.concatenate(masks, axis=-1)
    moved, end = np.arange(spec.logits_size), 0
    for own in columns:
        moved[end : end + len(own)], end = own + end, end + len(own)
    return result, moved
