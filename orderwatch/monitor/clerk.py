"""Hand a stream of small jobs to a child process, so that they do not share the interpreter with pages."""

import gc
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from threading import Lock
from typing import Any

from orderwatch.monitor.config import Config
from orderwatch.monitor.context import Context, open_context
from orderwatch.monitor.worker import give_way

# Jobs this close together are a stream. A quiet shop never pays for the child's memory.
_STREAM_SECONDS = 0.5


class Clerk:
    """Until its child is ready, and if that dies, jobs are done in place. So twice must be harmless."""

    def __init__(self, context: Context) -> None:
        self._context, self._turn = context, Lock()
        self._child: Connection | None = None
        self._is_ready, self._is_closed, self._last_job = False, False, 0.0

    def do[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Return `job(context, *arguments)`."""
        with self._turn:
            try:
                answer = self._ask(job, arguments)
            except EOFError, OSError:
                self._child, self._is_ready, answer = None, False, None
        if isinstance(answer, Exception):
            raise answer
        result = answer[0] if answer else job(self._context, *arguments)
        self._last_job = time.monotonic()
        return result

    def _ask(self, job: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if self._child is None:
            if not self._is_closed and time.monotonic() < self._last_job + _STREAM_SECONDS:
                self._child, theirs = get_context("spawn").Pipe()
                given = self._context.config, theirs, job
                with theirs:
                    get_context("spawn").Process(target=_serve, args=given).start()
            return None
        self._is_ready = self._is_ready or (self._child.poll() and self._child.recv())
        if not self._is_ready:
            return None
        self._child.send((job, arguments))
        return self._child.recv()

    def close(self) -> None:
        """Let the child go, once it has finished its job."""
        with self._turn:
            self._child, self._is_closed = None, True


def _serve(config: Config, parent: Connection, _: Callable[..., Any]) -> None:
    """Live until the parent's end is closed. Being handed a job has imported what such jobs need."""
    give_way(5)
    with open_context(config) as context, suppress(EOFError, OSError):
        gc.freeze()
        parent.send(True)
        while True:
            job, arguments = parent.recv()
            try:
                answer: Any = (job(context, *arguments),)
            except Exception as error:  # It is raised in the parent.
                answer = error
            parent.send(answer)
