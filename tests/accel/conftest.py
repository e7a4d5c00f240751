import re

import pytest

import fastclf


@pytest.fixture
def patch(capsys):
    """A function that patches. It returns another, which gives the reports since its last call."""

    def start():
        fastclf.patch_sklearn(verbose=True)
        return lambda: re.findall(r"fastclf\.accel: (.*)", capsys.readouterr().err)

    yield start
    fastclf.unpatch_sklearn()


@pytest.fixture
def reports(patch):
    return patch()
