"""The one way hot loops are compiled, and run beside other work."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any

lazy import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function with Numba when it is first called. It releases the GIL, and is cached on disk."""

    @cache
    def machine_code() -> Any:
        # Fused multiply-adds are the only liberty taken with floats.
        jit = partial(numba.njit, nogil=True, fastmath={"contract"})
        try:
            return jit(cache=True)(function)
        except RuntimeError:  # Neither the install nor the user's cache folder is writable.
            return jit()(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        code = machine_code()
        is_first = not code.overloads
        result = code(*arguments)
        if is_first and code.stats.cache_misses:
            _say_why(code.stats.cache_path is not None)
        return result

    return call


def ahead[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but each result is worked out in a thread while the one before it is being used."""
    if isinstance(items, Sized) and len(items) < 2:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(1) as thread:
        yield from thread.map(work, items, buffersize=1)


def prefetched[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yield some items, none of them None, each made in a thread while the one before it is being used."""
    source = iter(items)
    item = next(source, None)
    with ThreadPoolExecutor(1) as thread:
        while item is not None:
            following = thread.submit(next, source, None)
            yield item
            item = following.result()


@cache
def _say_why(is_kept: bool) -> None:
    outlook = (
        "Later runs skip this." if is_kept else "Set NUMBA_CACHE_DIR to a writable folder to do it once."
    )
    logging.getLogger("orderwatch").warning(
        "Compiling for this machine, which takes a few seconds. %s", outlook
    )
