"""Which memory suits episodes of a given length."""

from .auto import LONG_MEMORIES
from .schema import Settings

_SHORT = 10  # steps, which any core learns to bridge


def suggest_memory(settings: Settings, length: float, seats: int = 1) -> str:
    """`length` is that of random play, in one seat's steps. Only the user knows what must be kept."""
    model, subject = settings.model, "a seat plays" if seats > 1 else "episodes last"
    if length <= _SHORT:
        return f"{subject} about {length:.1f} steps, for which core lstm is enough"
    fact = f"{subject} about {length:,.0f} steps"
    if model.core in LONG_MEMORIES:
        return f"{fact}, which core {model.core} suits"
    flags = ["model.core=hybrid", *["model.core_options={}"] * bool(model.core_options)]
    flags += ["model.max_seq_len=auto"] * ("model.max_seq_len" not in settings.auto)
    need = f"If an action needs a fact from more than about {_SHORT} steps back"
    return f"{fact}. {need}, try --set {' --set '.join(flags)}"
