import pytest

from labelwright.synth import FontBook


@pytest.fixture(scope="session")
def fonts():
    return FontBook.find(["bundled"])
