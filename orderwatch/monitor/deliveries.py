"""Store what arrives over HTTP. Calls that come at the same time share one reading and one commit."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from threading import Event, Lock
from typing import Any

from orderwatch import fields
from orderwatch.errors import StorageError
from orderwatch.monitor.context import Context
from orderwatch.monitor.feeds import take_records
from orderwatch.monitor.intake import Intake
from orderwatch.orders import Rejected
from orderwatch.sources.presets import OWN

# A group takes no further call once it has this many records.
_GROUP_RECORDS = 5000
_SMALL_GROUP, _LONGEST_REST_SECONDS = 20, 0.1


@dataclass(frozen=True)
class Route:
    """A source, and how its records are read. `urgent` calls wait behind no others, nor for the clerk."""

    name: str
    kind: str
    preset: str = OWN
    store: str = fields.DEFAULT_STORE
    also_keep: Collection[str] = ()
    urgent: bool = False


@dataclass(frozen=True)
class Receipt:
    """What became of one call's records, which are numbered from 1. `keys` has their stores and ids."""

    keys: dict[int, tuple[str, str]]
    rejected: list[Rejected]
    new: int
    edited: int


@dataclass
class _Call:
    """A caller is `woken` once it has its outcome, or it is its turn to store for the line."""

    records: Sequence[Any]
    woken: Event = field(default_factory=Event)
    outcome: Receipt | Exception | None = None


@dataclass
class _Line:
    """The calls that wait on one route. The first of them stores for all."""

    lock: Lock = field(default_factory=Lock)
    calls: list[_Call] = field(default_factory=list)
    rest_until: float = 0.0


def deliver(context: Context, route: Route, records: Sequence[Any]) -> Receipt:
    """Store records, and return once they are committed."""
    line: _Line = context.cache.setdefault("lines", {}).setdefault(route, _Line())
    call = _Call(records)
    with line.lock:
        line.calls.append(call)
        is_first = len(line.calls) == 1
    if not is_first:
        call.woken.wait()
    if call.outcome is None:
        _take_turn(context, route, line)
    if isinstance(call.outcome, Exception):
        raise call.outcome
    assert call.outcome
    return call.outcome


def _take_turn(context: Context, route: Route, line: _Line) -> None:
    """A reading costs much the same for one order as for a hundred, so a stream of single ones would
    take a whole core. After a small group, the next waits as long as that took, and is larger.
    """
    time.sleep(max(0.0, line.rest_until - time.monotonic()))
    group, size, started = [], 0, time.monotonic()
    for call in line.calls.copy():
        if size < _GROUP_RECORDS:
            group.append(call)
            size += len(call.records)
    try:
        _store(context, route, group)
        if len(group) > 1 and size < _SMALL_GROUP:
            line.rest_until = time.monotonic() + min(time.monotonic() - started, _LONGEST_REST_SECONDS)
    finally:
        with line.lock:
            line.calls = [call for call in line.calls[1:] if call.outcome is None]
            woken = [*line.calls[:1], *(call for call in group if call.outcome is not None)]
        for call in woken:
            call.woken.set()


def _store(context: Context, route: Route, group: list[_Call]) -> None:
    records, clerk = [record for call in group for record in call.records], context.cache.get("clerk")
    try:
        keys, rejected, new, edited = (
            clerk.do(_take, route, records) if clerk and not route.urgent else _take(context, route, records)
        )
    except Exception as error:  # It is raised in each caller's own thread.
        for call in group:
            if len(group) == 1 or isinstance(error, StorageError):
                call.outcome = error
            else:  # One call's fault must not fail the others.
                _store(context, route, [call])
        return
    before = 0
    for call in group:
        rows = range(before + 1, before + len(call.records) + 1)
        call.outcome = Receipt(
            {row - before: keys[row] for row in rows if row in keys},
            [replace(bad, row=bad.row - before) for bad in rejected if bad.row in rows],
            len(new.intersection(rows)),
            len(edited.intersection(rows)),
        )
        before += len(call.records)


def _take(
    context: Context, route: Route, records: Sequence[Any]
) -> tuple[dict[int, tuple[str, str]], list[Rejected], set[int], set[int]]:
    """Store records, and return by row: their keys, the rejected, the new and those that changed an order."""
    intake = Intake(context, route.name, route.kind, route.store)
    reading = take_records(
        context, intake, records, route.preset, store=route.store, also_keep=route.also_keep
    )
    rows, stores, ids = (reading.batch.orders[name].tolist() for name in ("row", "store", "order_id"))
    keys = dict(zip(rows, zip(stores, ids, strict=True), strict=True))
    return keys, intake.rejected, set(intake.new), set(intake.edited)
