import signal

import pytest
from watched import Lab

# A shell's background job ignores SIGINT, and so would every program that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab
