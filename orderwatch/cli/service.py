"""Commands that start the service."""

import signal
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from orderwatch.cli.files import tell_stored
from orderwatch.cli.options import ConfigFile, Mapping, Port, Settings, configured
from orderwatch.cli.output import show, start_logging, tell

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from orderwatch.monitor.config import Config, FileSource


def run(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH...]", help="Files or folders to watch.")
    ] = None,
    port: Port = None,
    mapping: Mapping = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Run the service: watch for orders, score them, and serve the review pages.

    Example: orderwatch run inbox/
    """
    from orderwatch.monitor.config import FileSource
    from orderwatch.monitor.recipe import check_detectors

    chosen = configured(config, settings, mapping)
    check_detectors(chosen)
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
    _serve(chosen, watched, port, True, nullcontext())


def demo(port: Port = None) -> None:
    """Try Orderwatch on a simulated shop whose orders keep coming. Its database goes when it stops."""
    from orderwatch.demo.stream import TIMEZONE, streaming
    from orderwatch.monitor.config import Config, FileSource

    with TemporaryDirectory(prefix="orderwatch-demo-") as folder:
        inbox = Path(folder, "inbox")
        chosen = Config(timezone=TIMEZONE, database=Path(folder, "demo.db"))
        tell(f"Simulating a coffee roaster's shop, in {folder}")
        _serve(chosen, [FileSource(path=inbox)], port, False, streaming(inbox))


def _serve(
    config: "Config",
    watched: Sequence["FileSource"],
    port: int | None,
    announces: bool,
    feed: AbstractContextManager[None],
) -> None:
    from orderwatch.monitor.accounts import first_link
    from orderwatch.monitor.clerk import Clerk
    from orderwatch.monitor.context import open_context
    from orderwatch.monitor.worker import supervised
    from orderwatch.web.server import listening

    start_logging(timed=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with (
        suppress(KeyboardInterrupt),
        open_context(config) as context,
        closing(context.cache.setdefault("clerk", Clerk(context))),
        listening(context, port) as server,
        supervised(partial(_work, config, watched, announces), context.cache.setdefault("worker", {})),
        feed,
    ):
        if link := first_link(context):
            show(f"Sign in with this link, which works once: {server.url}{link}")
        show(f"Orderwatch is at {server.url}/ (Ctrl+C stops it)")
        server.serve()


def _work(config: "Config", watched: Sequence["FileSource"], announces: bool, parent: "Connection") -> None:
    from orderwatch.monitor.context import open_context
    from orderwatch.monitor.schedule import running
    from orderwatch.monitor.watch import Watcher
    from orderwatch.monitor.worker import give_way, serve_parent

    give_way(10)
    start_logging(timed=True)
    with (
        open_context(config) as context,
        running(context, Watcher(context, watched, tell_stored if announces else lambda _: None)),
    ):
        serve_parent(parent, context.cache.setdefault("failures", {}))
