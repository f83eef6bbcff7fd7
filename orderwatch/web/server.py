"""Serve the pages with waitress."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from waitress import create_server

from orderwatch.errors import ConfigError
from orderwatch.monitor.context import Context
from orderwatch.web.app import create_app
from orderwatch.web.sources import MAX_UPLOAD_BYTES

# Most of them only wait: the more calls that can wait together, the more orders one commit stores.
_THREADS = 100


@dataclass(frozen=True)
class Server:
    """A bound port. `serve` answers on it until the process is told to stop."""

    url: str
    serve: Callable[[], None]


@contextmanager
def listening(context: Context, port: int | None = None) -> Iterator[Server]:
    """Bind the configured address. Port 0 takes any free one."""
    web = context.config.web
    port = web.port if port is None else port
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server = create_server(
            create_app(context),
            host=web.host,
            port=port,
            threads=_THREADS,
            connection_limit=4 * _THREADS,
            max_request_body_size=MAX_UPLOAD_BYTES,
            ident="",
        )
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise ConfigError(
            f"Cannot listen on {web.host}, port {port}: {why}. Try another with --port."
        ) from error
    gc.freeze()  # Or each full collection would stall a page while it walks every imported library.
    try:
        yield Server(web.url(int(getattr(server, "effective_port", port))), server.run)
    finally:
        server.close()
