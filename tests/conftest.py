import pytest
from watched import Lab


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab
