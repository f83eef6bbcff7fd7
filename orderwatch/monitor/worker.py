"""Run the background jobs in a child process, so that the pages never wait for the interpreter."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from threading import Event, Thread
from typing import Any

from orderwatch.interpreter import tune_interpreter
from orderwatch.monitor.context import log

_RESTART_SECONDS, _STOP_SECONDS, _REPORT_SECONDS = 5, 30, 0.5


@contextmanager
def supervised(work: Callable[[Connection], None], failures: dict[str, str]) -> Iterator[None]:
    """Keep a child running `work` until the block ends. Its failures are mirrored in `failures`."""
    stopping = Event()
    keeper = Thread(target=_keep_running, args=(work, failures, stopping), daemon=True)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()


def give_way(niceness: int) -> None:
    """In a child, before it starts threads: let the pages have a core first, and leave signals to them."""
    tune_interpreter()
    if hasattr(os, "nice"):
        os.nice(niceness)
    # Ctrl+C and service managers signal every process, and the parent then asks for the stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def serve_parent(parent: Connection, failures: dict[str, str]) -> None:
    """In the child: report failures until told to stop. If the parent is killed, die with it."""
    try:
        parent.send(dict(failures))
        while not parent.poll(_REPORT_SECONDS):
            parent.send(dict(failures))
        parent.recv()
    except EOFError, OSError:
        os._exit(1)


def _keep_running(work: Callable[[Any], None], failures: dict[str, str], stopping: Event) -> None:
    while not stopping.is_set():
        child, theirs = get_context("spawn").Pipe()
        process = get_context("spawn").Process(target=work, args=(theirs,))
        process.start()
        theirs.close()
        with suppress(EOFError, OSError):
            while not stopping.is_set():
                if child.poll(0.05):
                    _mirror(failures, child.recv())
            child.send("stop")
        process.join(_STOP_SECONDS)
        process.kill()
        child.close()
        if not stopping.is_set():
            message = f"Background work stopped (status {process.exitcode}), and is being restarted."
            log.error("%s", message)
            _mirror(failures, {"": message})
        stopping.wait(_RESTART_SECONDS)


def _mirror(failures: dict[str, str], now: dict[str, str]) -> None:
    failures.update(now)
    for job in failures.keys() - now.keys():
        del failures[job]
