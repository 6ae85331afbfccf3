"""What must hold for any project, as classes for pytest to collect. It needs pytest.

They judge behaviour alone, and know no layer by name, so that any correct edit passes. Each
framework's `NetworkInvariants`, and its `CoreInvariants` among them, are in a module of its name.
"""

import pytest

pytest.register_assert_rewrite(
    *(f"{__name__}.{name}" for name in ("network", "tensorflow", "torch", "training"))
)

from .conflicts import refuse_conflicts  # noqa: E402
from .examples import Example, assert_close, example_of  # noqa: E402
from .training import TrainingInvariants  # noqa: E402

__all__ = ["Example", "TrainingInvariants", "assert_close", "example_of", "refuse_conflicts"]
