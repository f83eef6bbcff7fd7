"""How things stand: counts, sources, the model, what was assumed, and what is wrong or not active yet."""

from typing import Any

from orderwatch import fields
from orderwatch.db import flags, models, sources, upkeep
from orderwatch.monitor.context import Context
from orderwatch.times import MINUTE, SECOND, to_datetime

_REJECTED_SHOWN = 20
_NEEDS = {
    "Checks against a customer's own history": ("customer_id", "email"),
    "Price and quantity checks": ("sku", "description"),
    "Checks for shared cards, devices and addresses": ("card_id", "device_id", "ip", "shipping_address"),
    "Checks for failed payments": ("status",),
}


def current_problems(context: Context) -> list[str]:
    """Return a sentence for each thing that is wrong now."""
    with context.database.read() as connection:
        stored = [problem.message for problem in upkeep.all_problems(connection)]
        abandoned = sources.abandoned_paths(connection, context.clock() - MINUTE)
    unfinished = [f"{path} is only partly stored. Import it again to finish." for path in abandoned]
    return list(dict.fromkeys([*stored, *context.cache.get("failures", {}).values(), *unfinished]))


def warming_up(orders: int) -> str:
    """Say why there is no model yet."""
    if orders >= fields.MIN_ORDERS:
        return "Scoring has not started: the first model is fitted once the files being read are stored."
    return (
        f"Too little history to score: {orders} of the {fields.MIN_ORDERS} orders needed. Waiting orders are "
        "scored as soon as there are enough; until then only double submits are flagged."
    )


def shop_status(context: Context) -> dict[str, Any]:
    """Return everything that `orderwatch status` shows, as plain data."""
    zone = context.config.timezone
    with context.database.read() as connection:
        stored, pending = upkeep.count_orders(connection), upkeep.count_pending(connection)
        counts = {
            "orders": stored,
            "scored": stored - pending,
            "rejected": upkeep.count_rejected(connection),
            "open_flags": sum(flags.count_open(connection).values()),
        }
        files = sources.all_sources(connection)
        rejected = sources.latest_rejected(connection, _REJECTED_SHOWN)
        roles = sources.column_roles(connection)
        latest = models.latest_model(connection)
        summary = models.model_summary(connection, latest.id) if latest else {}

    layouts: list[dict[str, Any]] = [
        file.position["layout"] if file.position else {"mapping": {}, "formats": {}} for file in files
    ]
    mapped = {name for layout in layouts for name in layout["mapping"]}
    inactive = [] if latest else [warming_up(stored)]
    inactive += [
        f"{checks} are off: no source has {' or '.join(needed)}."
        for checks, needed in _NEEDS.items()
        if stored and not mapped.intersection(needed)
    ]
    model = latest and {
        "version": latest.id,
        "trained_at": _iso(latest.trained_at, zone),
        "age_seconds": (context.clock() - latest.trained_at) // SECOND,
        "orders": summary["orders"],
        "detectors": list(summary["detectors"]),
        "flag_line": summary["line"],
    }
    return counts | {
        "model": model,
        "sources": [
            {
                "path": file.path,
                "last_read_at": _iso(file.last_read_at, zone),
                "rejected": file.rejected,
                **layout,
            }
            for file, layout in zip(files, layouts, strict=True)
        ],
        "rejected_rows": [
            {"path": r.path, "row": r.row, "reason": r.reason, "text": r.text} for r in rejected
        ],
        "assumed": {
            "timezone": zone,
            "currency": context.config.currency,
            "roles": {
                name: context.config.roles.get(name, role) or "undecided" for name, role in roles.items()
            },
        },
        "inactive": inactive,
        "problems": current_problems(context),
    }


def _iso(moment: int, timezone: str) -> str:
    return to_datetime(moment, timezone).isoformat(timespec="seconds")
