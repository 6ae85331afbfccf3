"""From what a stack shows to findings."""

import math
from functools import partial
from typing import Any

import numpy as np
import tree

from masked_rnn.spaces.leaves import ABSENT, look_up
from masked_rnn.steps.masks import MaskReader

from . import q_learning
from .mask_wrapper import Mask, short
from .report import Report
from .stack import Stack, Step, gap

_NO_PROBABILITY = 1e-7
_WEAKLY_MASKED = 1e-2
_NO_KL = 2e-5  # RLlib's own attention gives 2e-6
_NO_EFFECT = 1e-6
_NO_LEAK = 1e-4  # a scan over the whole sequence may round differently
_MOST_ITERATIONS = 50  # APPO and IMPALA sample a few times before they learn
_rng = np.random.default_rng(0)


def shaken(weights: np.ndarray) -> np.ndarray:
    """A fresh policy is close to uniform, whatever it sees or remembers, which would hide faults."""
    if np.ndim(weights) < 2 or weights.dtype.kind != "f" or not weights.size:
        return weights
    noise = _rng.normal(0, 1 / math.sqrt(weights.size / min(weights.shape)), weights.shape)
    return weights + noise.astype(weights.dtype)


def are_infinite(steps: list[Step]) -> bool:
    return any(step.logits is not None and np.isinf(step.logits).any() for step in steps)


def model(stack: Stack, report: Report) -> None:
    (wanted, reason), used = stack.asked_for(), type(stack.model)
    if wanted is None:
        report.unchecked(f"the config names none, so it is RLlib's {used.__name__}", "model")
    elif issubclass(used, wanted) or wanted.__name__ in (base.__name__ for base in used.__mro__):
        report.ok("model", used.__name__)
    else:
        evidence = f"the config names {wanted.__name__}, but {used.__name__} is in use"
        report.fault("model", evidence + f": {reason}" * bool(reason), "model_not_used")


def given_mask(stack: Stack, mask: Mask, steps: list[Step], report: Report) -> None:
    report.ok("env", f"it is {mask.place.name}")
    if mask.place.source != "observation":
        return report.unchecked("it is not in the observation, so no model gets it", "given")
    reader = MaskReader(mask.place.settings, mask.actions)
    for step in steps:
        if (given := look_up(step.observation, mask.place.path)) is ABSENT:
            return report.unchecked("a connector has reshaped the observation", "given")
        if not np.array_equal(reader.copy(given), step.mask):
            evidence = f"the env gave {short(step.mask)}, and the model gets {short(given)}"
            is_filtered = stack.is_new or stack.config.observation_filter != "NoFilter"
            if is_filtered:
                return report.fault(
                    "given", f"{evidence}. Keep filters and connectors off the mask"
                )
            return report.fault("given", evidence, "swapped_keys")
    report.ok("given", f"at {len(steps)} steps")


def illegal_actions(
    check: str, stack: Stack, mask: Mask, steps: list[Step], report: Report
) -> None:
    offences, mask.offences[:] = list(mask.offences), []
    limited = [step for step in steps if not step.mask.all()]
    if not limited:
        return report.unchecked(f"every action was legal at all {len(steps)} steps", check)
    # DQN draws nothing by its values, so only its actions tell.
    scored = [step for step in limited if _has_a_logit_per_choice(step, mask) and not stack.is_dqn]
    shares = [_illegal_share(step, mask) for step in scored]
    if any(map(math.isnan, shares)):
        return report.fault(check, "the logits are NaN")
    evidence = []
    if max(shares, default=0) > _NO_PROBABILITY:
        worst = scored[int(np.argmax(shares))]
        evidence += [f"illegal actions have {max(shares):.2g} with the mask {short(worst.mask)}"]
    if offences:
        evidence += [f"{len(offences)} were taken, first {offences[0]}"]
    if evidence and mask.place.source != "observation":
        advice = "Put the mask into the observation, or if it only advises, give --mask-key none"
        report.fault(check, f"{'; '.join(evidence)}. {advice}")
    elif _NO_PROBABILITY < max(shares, default=0) < _WEAKLY_MASKED:
        report.fault(check, f"{evidence[0]}. The mask lowers them too little: set them to -1e9")
    elif evidence:
        report.fault(check, "; ".join(evidence), *_why_unmasked(check, stack, report))
    elif scored:
        report.ok(check, f"at {len(scored)} steps")
    else:
        report.ok(check, f"none was taken in {len(steps)} steps; its logits were not read")


def state(stack: Stack, report: Report) -> None:
    if not stack.has_state:
        config = stack.config.model_config if stack.is_new else stack.config.model
        if flag := _flag(config) or _flag(stack.model.model_config):
            report.fault("state", f"{flag} is set, but the model has no state", "flags_ignored")
        else:
            evidence = "the model has no initial state, so nothing in it remembers earlier steps"
            report.unchecked(evidence, "state")
    elif report.has_fault("given") or not stack.state_effects:
        report.unchecked("that needs logits, under the right mask", "state")
    elif (effect := max(stack.state_effects)) < _NO_EFFECT:
        evidence = "the initial state gives the same logits at every step. Feed the core the state "
        report.fault("state", evidence + "that comes in, and return its new one", "state_lost")
    else:
        report.ok("state", f"going back to the initial state moves a logit by up to {effect:.2g}")


def order(stack: Stack, report: Report) -> None:
    """The sampler sees one step at a time, so only the training pass can look ahead."""
    if report.has_fault("finite"):
        return report.unchecked("that needs finite weights", "order")
    run = stack.training_pass() if stack.has_state else None
    if run is None or not run.real[:, 1:].any():
        return report.unchecked("it does not learn from sequences", "order")
    before = run.outputs(run.observations)

    def moves(observations: Any, steps: int) -> dict[str, float]:
        after, real = run.outputs(observations), run.real[:, :steps]
        return {n: gap(x[:, :steps][real], after[n][:, :steps][real]) for n, x in before.items()}

    def with_another_end(x: np.ndarray, steps: int) -> np.ndarray:
        """The next sequence's first step, which is valid and mostly different."""
        return np.concatenate([x[:, :steps], np.roll(x[:, :1], 1, 0).repeat(length - steps, 1)], 1)

    length = run.real.shape[1]
    if not before or max(moves(run.observations, length).values()) > _NO_LEAK:
        return report.unchecked("that needs outputs that are the same at each pass", "order")
    cuts = sorted({1, length // 2, length - 1})
    for steps in cuts:
        changed = tree.map_structure(partial(with_another_end, steps=steps), run.observations)
        for name, move in moves(changed, steps).items():
            if move > _NO_LEAK:
                return report.fault(
                    "order",
                    f"other observations from step {steps + 1} on move an earlier {name} by "
                    f"{move:.2g}. Look for a mean or a norm over time, a bidirectional core, or "
                    "attention with no causal mask",
                )
    report.ok("order", f"in {len(run.real)} sequences of up to {length} steps")


def updates(stack: Stack, mask: Mask | None, report: Report) -> None:
    has_mask = mask is not None
    seen = next(filter(None, (stack.learn() for _ in range(_MOST_ITERATIONS))), [])
    if not seen:
        checks = ["replay", "finite", *["training"] * has_mask]
        return report.unchecked(f"{_MOST_ITERATIONS} iterations made no update", *checks)
    if spoiled := next((update.not_finite for update in seen if update.not_finite), None):
        recipes = ["minus_infinity"] * stack.has_infinite_logits
        report.fault("finite", f"{spoiled} is NaN or infinite", *recipes)
    else:
        report.ok("finite", "padding included" if stack.has_state else "in the first iteration")

    if stack.q_batch:
        q_learning.replay(stack, stack.q_batch, report)
        return q_learning.targets(stack.q_batch, mask, report) if mask else None
    kl = max((u.kl for u in seen if u.kl is not None and math.isfinite(u.kl)), default=None)
    if kl is None or stack.config.lr:
        reason = "the KL is not finite" if spoiled else "this algorithm does not show it"
        return report.unchecked(reason, "replay", *["training"] * has_mask)
    if kl > _NO_KL:
        report.fault(
            "replay",
            f"at a rate of 0, the KL between them is {kl:.2g}. Look for a training pass with no "
            "mask or no state, a time axis that mixes sequences, dropout, or batch norm",
        )
    else:
        report.ok("replay", f"at a rate of 0, the KL between them is {max(kl, 0):.0e}")
    if has_mask:
        revived = max((u.revived for u in seen if u.revived is not None), default=None)
        _training(revived or 0, kl > _NO_KL and revived is None, report)


def _training(revived: float, is_unknown: bool, report: Report) -> None:
    """The learner's steps are shuffled, so its logits are held against the sampler's."""
    if revived > _NO_PROBABILITY:
        evidence = f"an action that the sampler masks has {revived:.2g}"
        report.fault("training", evidence, "mask_lost_in_evaluation")
    elif is_unknown or not any(f[:2] == ("exploration", "ok") for f in report.read()):
        report.unchecked("that needs a masked sampler which the learner replays", "training")
    else:
        report.ok("training", "the learner masks what the sampler does")


def _has_a_logit_per_choice(step: Step, mask: Mask) -> bool:
    return not mask.actions.is_staged and np.shape(step.logits) == step.mask.shape


def _illegal_share(step: Step, mask: Mask) -> float:
    """On the worst axis."""
    starts, logits = mask.actions.offsets, np.asarray(step.logits, float)
    with np.errstate(invalid="ignore"):
        odds = np.exp(logits - np.maximum.reduceat(logits, starts).repeat(mask.actions.choices))
    return float((np.add.reduceat(odds * ~step.mask, starts) / np.add.reduceat(odds, starts)).max())


def _why_unmasked(check: str, stack: Stack, report: Report) -> list[str]:
    if report.has_fault("given"):
        return []  # which has its own recipe
    if report.has_fault("model") or stack.asked_for()[0] is None:
        return ["model_not_used"]
    if stack.is_dqn:
        return ["masked_dqn"]
    if stack.is_new:
        is_only_here = check == "inference" and not report.has_fault("exploration")
        return ["mask_lost_in_evaluation"] * is_only_here
    return ["mask_before_core"] * bool(_flag(stack.config.model))


def _flag(table: Any) -> str | None:
    """`use_lstm` or `use_attention`, at any depth of a model's config."""
    table = table if isinstance(table, dict) else getattr(table, "__dict__", {})
    own = next((name for name in ("use_lstm", "use_attention") if table.get(name)), None)
    inner = (_flag(value) for value in table.values() if isinstance(value, dict))
    return own or next(filter(None, inner), None)
