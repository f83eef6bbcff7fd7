"""Import what became known later, such as chargebacks."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
    result = Imported(refused=misshapen)
    for start in range(0, len(outcomes), _CHUNK):
        chunk, entries = outcomes[start : start + _CHUNK], []
        with context.database.write_chunk() as connection:
            matches = verdicts.match_references(connection, (outcome.reference for outcome in chunk))
            for outcome in chunk:
                found = [o for o in matches.get(outcome.reference, ()) if outcome.store in (None, o.store)]
                try:
                    entries.append(
                        _entry(outcome, found)
                        | {"reviewer": f"file {path.name}", "given_at": context.clock()}
                    )
                except InputError as error:
                    result.refused.append(Rejected(outcome.row, str(error), outcome.reference))
                    continue
                if not found:
                    result.unmatched.append(outcome)
            added = len(record(connection, entries))
        result.added += added
        result.repeated += len(entries) - added
    result.refused.sort(key=lambda each: each.row)
    return result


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
    entry = {
        "store": store,
        "order_id": order_id,
        "verdict": outcome.verdict,
        "kind": outcome.kind,
        "note": outcome.note,
    }
    return entry | {"fingerprint": hashlib.sha256(json.dumps(entry).encode()).hexdigest()}
