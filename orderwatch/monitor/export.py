"""Export stored orders with their flags and verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import flags, history, orders, sources, verdicts
from orderwatch.db.tables import AnyRow
from orderwatch.errors import ConfigError
from orderwatch.monitor.context import Context
from orderwatch.monitor.results import Format, encode_tables, money_text, result_table
from orderwatch.orders import Batch, float_column, text_column, typed_column
from orderwatch.scoring.reasons import with_learned
from orderwatch.times import from_datetime

Status = Literal["confirmed", "dismissed", "closed", "open", "flagged", "all"]

_CHUNK = 20_000
_FOREVER = 2**62
_VERDICT_COLUMNS = ("verdict", "kind", "reviewer", "verdict_at", "verdict_note")


@dataclass(frozen=True)
class Selection:
    """What to export. For verdicts the span is when they were given; otherwise when orders were placed."""

    status: Status = "confirmed"
    since: int | None = None
    until: int | None = None
    # If given, just these orders, as they stand now.
    keys: Sequence[int] | None = None


def select_orders(status: Status, since: str | None, until: str | None, timezone: str) -> Selection:
    """Read a span of dates or times in the shop's zone. As its end, a date includes the whole day."""
    first, last = _moment(since, timezone, time.min), _moment(until, timezone, time.max)
    if first is not None and last is not None and first > last:
        raise ConfigError(f"The span starts ({since}) after it ends ({until}). Swap them.")
    return Selection(status, first, last)


def export_orders(context: Context, selection: Selection, kind: Format) -> Iterator[bytes]:
    """Yield an export piece by piece, all from one state of the database."""
    return encode_tables(_tables(context, selection), kind, context.config.timezone)


def _moment(text: str | None, timezone: str, time_of_day: time) -> int | None:
    if not text:
        return None
    try:
        is_date = len(text) <= len("2026-01-31")
        moment = (
            datetime.combine(date.fromisoformat(text), time_of_day)
            if is_date
            else datetime.fromisoformat(text)
        )
        return from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone)))
    except ValueError, OverflowError:
        raise ConfigError(f"{text!r} is not a date. Write it as 2026-01-31 or 2026-01-31T14:00.") from None


def _tables(context: Context, selection: Selection) -> Iterator[pd.DataFrame]:
    first, last = selection.since or 0, _FOREVER if selection.until is None else selection.until
    with context.database.read() as connection:
        extras = list(sources.column_roles(connection))
        decided = None
        if selection.keys is not None:
            pks = list(selection.keys)
        elif selection.status in fields.VERDICTS:
            decided = _decided(connection, selection, first, last)
            pks = list(decided)
        elif selection.status == "all":
            pks = history.keys_placed(connection, first, last)
        else:
            pks = flags.flagged_keys(connection, selection.status == "open", first, last)
        for start in range(0, max(len(pks), 1), _CHUNK):
            chunk = pks[start : start + _CHUNK]
            batch = orders.load_by_keys(connection, chunk, "score")
            shown = _in_force(connection, chunk) if decided is None else decided
            yield _table(batch, flags.latest_flags(connection, chunk), shown, extras)


def _cells(verdict: AnyRow) -> tuple[Any, ...]:
    return verdict.verdict, verdict.kind, verdict.reviewer, verdict.given_at, verdict.note


def _in_force(connection: Connection, pks: Sequence[int]) -> dict[int, tuple[Any, ...]]:
    standing = {pk: verdicts.standing(log) for pk, log in verdicts.logs_of(connection, pks).items()}
    return {pk: _cells(verdict) for pk, verdict in standing.items() if verdict}


def _decided(
    connection: Connection, selection: Selection, first: int, last: int
) -> dict[int, tuple[Any, ...]]:
    """Return the verdicts as they stood at the end of the span, so that a past span always reads the same."""
    found = {}
    for whole in verdicts.logs_by_order(connection).values():
        log = [entry for entry in whole if entry.given_at <= last and entry.pk is not None]
        states = [verdicts.standing(log[: end + 1]) for end in range(len(log))]
        wanted = [state is not None and state.verdict == selection.status for state in states]
        if log and wanted[-1] and log[-1].given_at >= first and states[-1]:
            found[log[-1].pk] = _cells(states[-1])
        elif any(wanted) and not wanted[-1] and (selection.since, selection.until) != (None, None):
            reversal = log[len(wanted) - wanted[::-1].index(True)]
            if reversal.given_at >= first:
                found[reversal.pk] = ("reversed", None, reversal.reviewer, reversal.given_at, reversal.note)
    return dict(sorted(found.items(), key=lambda item: item[1][3]))


def _table(
    batch: Batch,
    raised: Mapping[int, AnyRow],
    decided: Mapping[int, tuple[Any, ...]],
    extras: Sequence[str],
) -> pd.DataFrame:
    frame, pks = batch.orders, orders.keys_of(batch).tolist()
    # A withdrawn flag still says why a verdict was given.
    shown = [
        flag if flag and (not flag.withdrawn_at or pk in decided) else None
        for pk, flag in zip(pks, map(raised.get, pks), strict=True)
    ]
    scores = float_column(frame, "score")
    scores = np.array(
        [
            flag.score if flag and flag.score else score
            for flag, score in zip(shown, scores.tolist(), strict=True)
        ]
    )
    table = result_table(
        batch,
        scores,
        np.array([flag is not None and not flag.audit for flag in shown], bool),
        [flag.incident_id if flag else None for flag in shown],
        [flag and with_learned(flag.reasons, flag.learned) for flag in shown],
    )
    columns = dict(table.items())
    judged = {at: decided[pk] for at, pk in enumerate(pks) if pk in decided}
    given = pd.DataFrame(list(judged.values()), pd.Index(judged, np.int64), _VERDICT_COLUMNS, dtype=object)
    for name, cells in given.items():
        columns[name] = cells.astype("Int64" if name == "verdict_at" else "str").reindex(frame.index)
    for name in (name for name in fields.ORDER_FIELDS if name not in columns):
        if name in fields.TIME_FIELDS:
            columns[name] = frame[name] if name in frame else typed_column(name, [None] * len(frame))
        else:
            columns[name] = (
                money_text(frame, name) if name in fields.MONEY_FIELDS else text_column(frame, name)
            )
    for name in extras:
        columns[fields.EXTRA + name if name in columns else name] = text_column(frame, fields.EXTRA + name)
    return pd.DataFrame(columns)
