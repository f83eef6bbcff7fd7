"""Commands that start the service."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Annotated, Literal
lazy from multiprocessing.connection import Connection

import typer

from orderwatch.cli.files import tell_stored
from orderwatch.cli.options import ConfigFile, Mapping, Port, Settings, configured
from orderwatch.cli.output import show, start_logging, tell
from orderwatch.errors import ConfigError
lazy from orderwatch.demo.stream import TIMEZONE, streaming
lazy from orderwatch.monitor.accounts import first_link
lazy from orderwatch.monitor.alerts.destinations import configured_destinations
lazy from orderwatch.monitor.clerk import Clerk
lazy from orderwatch.monitor.config import Config, FileSource
lazy from orderwatch.monitor.context import Context, log, open_context
lazy from orderwatch.monitor.recipe import check_detectors
lazy from orderwatch.monitor.schedule import running
lazy from orderwatch.monitor.service_lock import only_service
lazy from orderwatch.monitor.watch import Watcher
lazy from orderwatch.monitor.worker import give_way, serve_parent, supervised
lazy from orderwatch.web.server import Server, listening

Part = Literal["web", "worker"]


def run(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Files or folders to watch.")
    ] = None,
    port: Port = None,
    only: Annotated[
        Part | None, typer.Option(help="On PostgreSQL: only the pages and API, or only the rest.")
    ] = None,
    mapping: Mapping = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Run the service: watch for orders, score them, and serve the review pages.

    Example: orderwatch run inbox/
    """
    chosen = configured(config, settings, mapping)
    if only and isinstance(chosen.database, Path):
        raise ConfigError("--only needs PostgreSQL. One SQLite file has one service, which does everything.")
    if only == "web":
        _serve(chosen, [], port, only=only)
        return
    check_detectors(chosen)
    for destination in configured_destinations(chosen):
        tell(f"Sending alerts to {destination.name}")
    known = {source.path.resolve() for source in chosen.file_sources}
    watched = [
        *chosen.file_sources,
        *(FileSource(path=path) for path in paths or () if path.resolve() not in known),
    ]
    for source in watched:
        tell(f"Watching {source.path}")
        if not source.path.suffix and not source.path.exists() and source.path.parent.is_dir():
            source.path.mkdir()
    for polled in chosen.polled_sources:
        tell(f"Polling {polled.name}")
    _serve(chosen, watched, port, only=only)


def demo(port: Port = None) -> None:
    """Try Orderwatch on a simulated shop whose orders keep coming. Its database goes when it stops."""
    with TemporaryDirectory(prefix="orderwatch-demo-") as folder:
        os.environ.pop("ORDERWATCH_ALERT_URLS", None)  # Nobody is to be woken for a made-up shop.
        inbox = Path(folder, "inbox")
        chosen = Config(timezone=TIMEZONE, database=Path(folder, "demo.db"))
        tell(f"Simulating a coffee roaster's shop, in {folder}")
        _serve(chosen, [FileSource(path=inbox)], port, streaming(inbox))


def _serve(
    config: Config,
    watched: Sequence[FileSource],
    port: int | None,
    feed: AbstractContextManager[None] | None = None,
    only: Part | None = None,
) -> None:
    start_logging(timed=True)
    signal.signal(signal.SIGTERM, _stop)
    with suppress(KeyboardInterrupt), only_service(config), ExitStack() as stack:
        context = stack.enter_context(open_context(config))
        stack.callback(log.info, "Stopped")
        log.info("Orderwatch %s started on %s", version("orderwatch"), context.database.name)
        server = None if only == "worker" else stack.enter_context(_pages(context, port))
        context.cache["pages only"] = only == "web"
        if only != "web":
            work = partial(_work, config, watched, feed is None)
            stack.enter_context(supervised(work, context.cache.setdefault("worker", {})))
        stack.enter_context(feed or nullcontext())
        if server:
            _greet(context, server.url)
            server.serve()
        else:
            show("Orderwatch is working, without pages (Ctrl+C stops it)")
            Event().wait()


def _stop(*_: object) -> None:
    raise KeyboardInterrupt


@contextmanager
def _pages(context: Context, port: int | None) -> Iterator[Server]:
    with closing(context.cache.setdefault("clerk", Clerk(context))), listening(context, port) as server:
        yield server


def _greet(context: Context, url: str) -> None:
    if link := first_link(context):
        show(f"Sign in with this link, which works once: {url}{link}")
    show(f"Orderwatch is at {url}/ (Ctrl+C stops it)")


def _work(config: Config, watched: Sequence[FileSource], announces: bool, parent: Connection) -> None:
    give_way(10)
    start_logging(timed=True)
    with (
        open_context(config) as context,
        running(context, Watcher(context, watched, tell_stored if announces else lambda _: None)),
    ):
        serve_parent(parent, context.cache.setdefault("failures", {}))
