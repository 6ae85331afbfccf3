"""TensorFlow's network keeps the same invariants as torch's, and computes the same."""

import pytest

from helpers import ROOT, environment, python


@pytest.mark.slow
def test_tensorflow_agrees_with_torch():
    """In a process of its own: in this one, TensorFlow would change what RLlib imports."""
    options = "tests/with_tensorflow.py", "-q", "--tb=short", "-p", "no:cacheprovider"
    python(ROOT, "-m", "pytest", *options, env=environment(ROOT, TF_USE_LEGACY_KERAS="1"))
