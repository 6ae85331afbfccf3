import functools

import pytest

from helpers import BACK_ENDS, generate


def pytest_collection_modifyitems(items):
    """The other back ends take minutes each. At the end, they would leave a core idle."""
    items.sort(key=lambda item: item.path.name != "test_contract.py")


@pytest.fixture(scope="session", autouse=True)
def private_copier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copier")
    (folder / "settings.yml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COPIER_CACHE_DIR", str(folder))
        patch.setenv("COPIER_SETTINGS_PATH", str(folder / "settings.yml"))
        yield


@pytest.fixture(scope="session")
def project_for(tmp_path_factory):
    """A shared project with default answers for a back end, or for "games". Do not edit it."""
    kinds = BACK_ENDS | {"games": {"players": "multi"}}

    @functools.cache
    def project(back_end, **answers):
        return generate(tmp_path_factory.mktemp(back_end), **kinds[back_end], **answers)

    return project


@pytest.fixture(scope="session")
def project(project_for):
    return project_for("torch-new")
