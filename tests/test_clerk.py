import os
import signal
from contextlib import closing
from multiprocessing import active_children

import pytest

from orderwatch.errors import InputError
from orderwatch.monitor.clerk import Clerk
from tests.processes import eventually


def process_id(context, complaint=None):
    if complaint:
        raise InputError(complaint)
    return os.getpid()


def test_a_stream_moves_to_a_child_and_back_if_that_dies(desk):
    with closing(Clerk(desk.context)) as clerk:
        assert (clerk.do(process_id), active_children()) == (os.getpid(), [])
        (child,) = eventually(lambda: {clerk.do(process_id)} - {os.getpid()})
        with pytest.raises(InputError, match="not an order"):
            clerk.do(process_id, "not an order")
        os.kill(child, signal.SIGKILL)
        assert clerk.do(process_id) == os.getpid()
        eventually(lambda: clerk.do(process_id) not in (child, os.getpid()))
    eventually(lambda: not active_children())
