"""This folder needs only the framework and pytest, so it runs on a bare GPU machine."""

import pytest

from invariants import NetworkInvariants, random_observations, scrambled_network
from specs import CORE_NAMES, rich_spec


class TestEveryCore(NetworkInvariants):
    @pytest.fixture(scope="class", params=[*CORE_NAMES, "gaussian head"])
    def network(self, request):
        is_core = request.param in CORE_NAMES
        return scrambled_network(rich_spec(request.param) if is_core else rich_spec("none", ()))

    @pytest.fixture(scope="class")
    def observations(self, network):
        return random_observations(network.spec)
