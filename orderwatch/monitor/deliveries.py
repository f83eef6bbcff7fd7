"""Store what arrives over HTTP. Calls that come at the same time share one reading and one commit."""

import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from threading import Condition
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
_SMALL_GROUP, _LONGEST_REST_SECONDS = 40, 0.1


@dataclass(frozen=True)
class Route:
    """A source, and how its records are read."""

    name: str
    kind: str
    preset: str = OWN
    store: str = fields.DEFAULT_STORE
    also_keep: Collection[str] = ()


@dataclass(frozen=True)
class Receipt:
    """What became of one call's records, which are numbered from 1. `keys` has their stores and ids."""

    keys: dict[int, tuple[str, str]]
    rejected: list[Rejected]
    new: int
    edited: int


@dataclass
class _Line:
    """The calls that wait on one route. Whoever finds it idle stores for all of them."""

    turn: Condition = field(default_factory=Condition)
    waiting: list[tuple[Sequence[Any], Future[Receipt]]] = field(default_factory=list)
    is_busy: bool = False
    rest_until: float = 0.0


def deliver(context: Context, route: Route, records: Sequence[Any]) -> Receipt:
    """Store records, and return once they are committed."""
    line: _Line = context.cache.setdefault("lines", {}).setdefault(route, _Line())
    receipt = Future[Receipt]()
    with line.turn:
        line.waiting.append((records, receipt))
    while True:
        with line.turn:
            line.turn.wait_for(lambda: receipt.done() or not line.is_busy)
            if receipt.done():
                return receipt.result()
            line.is_busy = True
        try:
            _take_turn(context, route, line)
        finally:
            with line.turn:
                line.is_busy = False
                line.turn.notify_all()


def _take_turn(context: Context, route: Route, line: _Line) -> None:
    """A reading costs much the same for one order as for a hundred, so a stream of single ones would
    take a whole core. After a small group, the next waits as long as that took, and is larger.
    """
    time.sleep(max(0.0, line.rest_until - time.monotonic()))
    group, size, started = [], 0, time.monotonic()
    with line.turn:
        while line.waiting and size < _GROUP_RECORDS:
            group.append(line.waiting.pop(0))
            size += len(group[-1][0])
    _store(context, route, group)
    if len(group) > 1 and size < _SMALL_GROUP:
        line.rest_until = time.monotonic() + min(time.monotonic() - started, _LONGEST_REST_SECONDS)


def _store(context: Context, route: Route, group: list[tuple[Sequence[Any], Future[Receipt]]]) -> None:
    records, clerk = [record for each, _ in group for record in each], context.cache.get("clerk")
    try:
        keys, rejected, new, edited = (
            clerk.do(_take, route, records) if clerk else _take(context, route, records)
        )
    except Exception as error:  # It is raised in each caller's own thread.
        for call in group:
            if len(group) == 1 or isinstance(error, StorageError):
                call[1].set_exception(error)
            else:  # One call's fault must not fail the others.
                _store(context, route, [call])
        return
    before = 0
    for each, receipt in group:
        rows = range(before + 1, before + len(each) + 1)
        receipt.set_result(
            Receipt(
                {row - before: keys[row] for row in rows if row in keys},
                [replace(bad, row=bad.row - before) for bad in rejected if bad.row in rows],
                len(new.intersection(rows)),
                len(edited.intersection(rows)),
            )
        )
        before += len(each)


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
