"""Import what became known later, such as chargebacks."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import verdicts
from orderwatch.errors import InputError
from orderwatch.monitor.context import Context
from orderwatch.monitor.review import check_verdict, record
from orderwatch.orders import Rejected
from orderwatch.sources.outcomes import Outcome, read_outcomes

_CHUNK = 2000


@dataclass
class Imported:
    """`unmatched` outcomes are kept, and apply if an order with that id arrives. `refused` ones are not."""

    added: int = 0
    repeated: int = 0
    unmatched: list[Outcome] = field(default_factory=list)
    refused: list[Rejected] = field(default_factory=list)


def import_outcomes(context: Context, path: Path) -> Imported:
    """Append a file's outcomes to the verdict log. Those read before change nothing."""
    outcomes, misshapen = read_outcomes(path, context.config.files.encoding)
    result = take_outcomes(context, outcomes, f"file {path.name}")
    result.refused = sorted([*result.refused, *misshapen], key=lambda each: each.row)
    return result


def take_outcomes(
    context: Context, outcomes: Sequence[Outcome], reviewer: str, *, repeatable: bool = False
) -> Imported:
    """Append outcomes to the log, each only once. A `repeatable` one counts again after another verdict."""
    result = Imported()
    for start in range(0, len(outcomes), _CHUNK):
        chunk, entries = outcomes[start : start + _CHUNK], []
        with context.database.write_chunk() as connection:
            matches = verdicts.match_references(connection, (outcome.reference for outcome in chunk))
            for outcome in chunk:
                found = [o for o in matches.get(outcome.reference, ()) if outcome.store in (None, o.store)]
                try:
                    entries.append(_entry(outcome, found))
                except InputError as error:
                    result.refused.append(Rejected(outcome.row, str(error), outcome.reference))
                    continue
                if not found:
                    result.unmatched.append(outcome)
            fresh = _not_in_force(connection, entries) if repeatable else map(fingerprinted, entries)
            given = {"reviewer": reviewer, "given_at": context.clock()}
            added = len(record(connection, [entry | given for entry in fresh]))
        result.added += added
        result.repeated += len(entries) - added
    return result


def fingerprinted(entry: dict[str, Any], after: int = 0) -> dict[str, Any]:
    """Mark an outcome, so that it is logged only once, or once `after` each other entry."""
    return entry | {"fingerprint": hashlib.sha256(json.dumps([entry, after]).encode()).hexdigest()}


def _not_in_force(connection: Connection, entries: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    logs = verdicts.logs_named(connection, (entry["order_id"] for entry in entries))
    for entry in entries:
        log = logs.get((entry["store"], entry["order_id"]), [])
        current = verdicts.standing(log)
        if not current or any(getattr(current, name) != value for name, value in entry.items()):
            yield fingerprinted(entry, log[-1].id if log else 0)


def _entry(outcome: Outcome, found: list[Any]) -> dict[str, Any]:
    if not outcome.reference:
        raise InputError("It names no order.")
    check_verdict(outcome.verdict, outcome.kind, outcome.note)
    if len(found) > 1:
        raise InputError(
            f"{outcome.reference} could be any of {len(found)} orders. "
            "Give the order's id, and its store in a column `store`."
        )
    store, order_id = (
        (found[0].store, found[0].order_id)
        if found
        else (outcome.store or fields.DEFAULT_STORE, outcome.reference)
    )
    return {
        "store": store,
        "order_id": order_id,
        "verdict": outcome.verdict,
        "kind": outcome.kind,
        "note": outcome.note,
    }
