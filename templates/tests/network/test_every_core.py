"""This folder needs only the framework and pytest, so it runs on a bare GPU machine."""

import pytest

from invariants import NetworkInvariants
from specs import CORE_NAMES, example


class TestEveryCore(NetworkInvariants):
    @pytest.fixture(scope="class", params=CORE_NAMES)
    def example(self, request):
        return example(request.param)
