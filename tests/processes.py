"""The installed command, run as a user runs it."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from typer.testing import CliRunner

from orderwatch.cli import app

COMMAND = str(Path(sys.executable).with_name("orderwatch"))


def orderwatch(*arguments, check=True):
    """Run the command in a process of its own."""
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert not check or done.returncode == 0, done.stderr
    return done


def invoke(*arguments, stdin=None):
    """Run the command in this process, which is quicker."""
    return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)


def status():
    return json.loads(invoke("status", "--json").stdout)


@contextmanager
def service(*arguments):
    """Start `run` or `demo` on a free port, and yield the process and the first address it prints."""
    with subprocess.Popen([COMMAND, *arguments, "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def eventually(condition, seconds=120):
    """Wait for another process to bring something about."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
