"""The network that config.toml describes, on observations from the env that it names."""

import pytest

from configured import configured_example
from invariants import NetworkInvariants


class TestConfiguredNetwork(NetworkInvariants):
    @pytest.fixture(scope="class")
    def example(self):
        return configured_example()
