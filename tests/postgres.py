"""A real PostgreSQL server, on a socket in a temporary folder."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
from sqlalchemy import make_url

_USER = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.


def programs():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return initdb and Path(initdb).resolve().parent


class Server:
    def __init__(self, home, durable):
        self._home, self._durable, self._numbers = home, durable, count()

    def run(self, program, *arguments):
        command = [programs() / program, "-D", f"{self._home}/data", *arguments]
        subprocess.run(command, user=_USER, cwd=self._home, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-c listen_addresses= -k {self._home}" + " -F" * (not self._durable)
        self.run("pg_ctl", "-o", options, "-l", f"{self._home}/log", "start")

    def stop(self, mode="fast"):
        self.run("pg_ctl", "-m", mode, "stop")

    def url(self, name="postgres"):
        return f"postgresql://shop@/{name}?host={self._home}"

    def new_database(self, template=None):
        """Return the URL of an empty database, or of a copy of another."""
        name = f"shop{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(
                f"CREATE DATABASE {name}" + (f" TEMPLATE {make_url(template).database}" if template else "")
            )
        return self.url(name)


def _has_room(folder):
    return Path(folder).is_dir() and shutil.disk_usage(folder).free > 2**32


@contextmanager
def temporary_server(durable=False):
    in_memory = "/dev/shm" if not durable and _has_room("/dev/shm") else None
    with TemporaryDirectory(dir=in_memory) as home:
        if _USER:
            shutil.chown(home, _USER)
        server = Server(home, durable)
        server.run(
            "initdb", "--no-sync", "--auth=trust", "--username=shop", "--encoding=UTF8", "--locale=C.UTF-8"
        )
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")
