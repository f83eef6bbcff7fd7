"""Give verdicts and take them back."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import flags, history, holds, learning, orders, outbox, queue, verdicts
from orderwatch.errors import ConflictError, InputError, suggestion
from orderwatch.monitor.context import Context

MAX_NOTE_LENGTH = 5000


def give_verdicts(
    context: Context,
    seen: Mapping[int, int | None],
    verdict: str,
    reviewer: str,
    kind: str | None = None,
    note: str | None = None,
) -> range:
    """Decide some orders, all or none, and return the ids of the entries.

    `seen` maps each order's key to the id of the verdict that the reviewer saw on it, or None. If
    someone has decided one meanwhile, ConflictError says so and nothing is overwritten.
    """
    check_verdict(verdict, kind, note)
    if not seen:
        raise ConflictError("Those orders have already been decided. Nothing was changed.")
    with context.database.write() as connection:
        names = orders.names_of(connection, seen)
        if len(names) < len(seen):
            raise InputError("There is no such order.")
        for pk, log in verdicts.logs_of(connection, seen).items():
            if (current := verdicts.standing(log)) and current.id != seen[pk]:
                decided = f"{current.reviewer} has already {current.verdict} order {current.order_id}"
                raise ConflictError(f"{decided}. Nothing was changed.")
        common = {"verdict": verdict, "reviewer": reviewer, "given_at": context.clock(), "note": note or None}
        common["kind"] = kind if verdict == "confirmed" else None
        return record(
            connection, [{"store": store, "order_id": name, **common} for store, name in names.values()]
        )


def undo_verdicts(context: Context, ids: range, reviewer: str) -> list[int]:
    """Take back those of some verdicts that are in force, and return their orders' keys."""
    with context.database.write() as connection:
        logs = verdicts.logs_of(connection, verdicts.orders_of(connection, ids))
        undone = [entry for entry in map(verdicts.standing, logs.values()) if entry and entry.id in ids]
        if not undone:
            raise ConflictError("That verdict has already been undone or replaced. Nothing was changed.")
        common = {"verdict": verdicts.UNDONE, "reviewer": reviewer, "given_at": context.clock()}
        record(
            connection,
            [{"store": e.store, "order_id": e.order_id, "undoes_id": e.id, **common} for e in undone],
        )
    return [entry.pk for entry in undone]


def check_verdict(verdict: str, kind: str | None, note: str | None) -> None:
    """Raise InputError unless these make a verdict."""
    if verdict not in fields.VERDICTS:
        raise InputError(f"{verdict!r} is not a verdict. {suggestion(verdict, fields.VERDICTS)}")
    if kind and kind not in fields.VERDICT_KINDS:
        raise InputError(f"{kind!r} is not a kind of verdict. {suggestion(kind, fields.VERDICT_KINDS)}")
    check_note(note)


def check_note(note: str | None) -> None:
    """Raise InputError if a note is too long."""
    if len(note or "") > MAX_NOTE_LENGTH:
        raise InputError(f"A note can have {MAX_NOTE_LENGTH:,} characters at most.")


def record(connection: Connection, entries: Sequence[Mapping[str, Any]]) -> range:
    """Append entries to the log, open or close their orders' flags to match, and return the new ids."""
    ids = verdicts.append_entries(connection, entries)
    if ids:
        learning.mark_changed(connection, ids.start)
    logs = verdicts.logs_of(connection, verdicts.orders_of(connection, ids))
    queue.index_for_search(connection, list(logs))
    by_verdict: dict[str | None, list[int]] = {}
    for pk, log in logs.items():
        by_verdict.setdefault(getattr(verdicts.standing(log), "verdict", None), []).append(pk)
    for verdict, pks in by_verdict.items():
        holds.release(connection, pks)
        flags.set_verdict(connection, pks, verdict)
    if logs:
        recent = history.keys_where(connection, history.recent_among(logs))
        facts = [{"order_pk": pk, "verdict_id": e.id} for pk in recent for e in logs[pk] if e.id in ids]
        outbox.enqueue(connection, [outbox.WEBHOOK], "verdict.given", facts, entries[-1]["given_at"])
    return ids
