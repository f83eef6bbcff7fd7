"""Alerts as messages for people. One incident is one message, and a backlog is one digest."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import flags, outbox, stream
from orderwatch.db.tables import AnyRow
from orderwatch.money import spoken_money
from orderwatch.monitor.alerts.destinations import Message
from orderwatch.monitor.config import Config
from orderwatch.monitor.rows import OrderRow, order_rows
from orderwatch.monitor.stream import disruption_title, disruption_words
from orderwatch.orders import Record, order_name
from orderwatch.scoring.incidents import incident_title
from orderwatch.scoring.reasons import word_reasons
from orderwatch.scoring.signals.base import counted

_ITEMS_LISTED = 8
_IMPERSONAL = ("currency", "discount", "payment_method", "channel", "shipping_country", "billing_country")
_LONGEST_LINE = 300
# What chat services would take for a mention, a link or markup.
_DEFUSED = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "@\u200b", "[": "(", "]": ")", "`": "'"})


class _Item(NamedTuple):
    title: str
    reasons: list[str]
    url: str


def flags_message(
    connection: Connection, config: Config, destination: str, pks: Sequence[int]
) -> Message | None:
    """Return one message for some flagged orders, or None if none of them is news any more."""
    raised = [f for f in flags.live_flags(connection, pks).values() if f.open]
    orders_told, incidents_told = outbox.already_told(
        connection, destination, pks, filter(None, (f.incident_id for f in raised))
    )
    groups: dict[int, list[AnyRow]] = {}
    for flag in sorted(raised, key=lambda flag: -flag.priority):
        if flag.order_pk not in orders_told and flag.incident_id not in incidents_told:
            groups.setdefault(flag.incident_id or -flag.order_pk, []).append(flag)
    items = [_item(connection, config, group) for group in list(groups.values())[:_ITEMS_LISTED]]
    if len(items) < 2:
        return next((Message(i.title, "\n".join([*i.reasons, i.url])) for i in items), None)
    lines = [f"- {item.title}. {item.reasons[0]}" for item in items]
    lines += [f"and {len(groups) - len(items):,} more"] * (len(groups) > len(items))
    title = f"{counted(sum(map(len, groups.values())), 'new flag')} to review"
    return Message(title, "\n".join([*lines, f"{config.web.url()}/"]))


def notices_message(connection: Connection, config: Config, alerts: Sequence[AnyRow]) -> Message:
    """Return one message for some alerts that are about no order."""
    each = [_notice(connection, config, alert) for alert in alerts[-_ITEMS_LISTED:]]
    if len(each) == 1:
        return each[0]
    earlier = [f"and {len(alerts) - len(each):,} earlier"] * (len(alerts) > len(each))
    return Message(f"{len(alerts):,} notices", "\n\n".join([*("\n".join(one) for one in each), *earlier]))


def as_text(text: str) -> str:
    """Return words from an order as one line that no chat service will act on."""
    return (
        re.sub(r"[\s\x00-\x1f]+", " ", text)[:_LONGEST_LINE].translate(_DEFUSED).replace("://", ":/\u200b/")
    )


def _notice(connection: Connection, config: Config, alert: AnyRow) -> Message:
    facts, url = alert.facts, config.web.url()
    if "disruption_id" in facts:
        (found,) = stream.latest_disruptions(connection, 1, id=facts["disruption_id"])
        title, words = disruption_title(found), disruption_words(found, config.timezone)
        if alert.event == "stream.recovered":
            late = found.excuse == "late"
            title, words = (
                ("The missing orders have arrived", "They were only late.")
                if late
                else ("Orders are back", words)
            )
        return Message(title, f"{words}\n{url}/stream")
    if alert.event == "digest":
        return Message(facts["title"], "\n".join([*map(as_text, facts["lines"]), f"{url}/"]))
    headline = as_text(facts["headline"]) + f" (on {facts['host']})" * bool(facts["host"])
    if alert.event == "problem.ended":
        return Message("Orderwatch works again", f"No longer so: {headline}")
    return Message("Orderwatch has a problem", f"{headline}\n{url}/status")


def _item(connection: Connection, config: Config, group: Sequence[AnyRow]) -> _Item:
    """A group is one order's flag, or an incident's, the strangest first."""
    (row,), incident_id = order_rows(connection, [group[0].order_pk]), group[0].incident_id
    reasons = [as_text(reason) for reason in _reasons(config, row)] or ["Unusual as a whole"]
    if not incident_id:
        total = spoken_money(row.order["total"], row.order.get("currency"))
        title = as_text(f"Order {order_name(row.order)[:60]}, {total}")
        return _Item(title, reasons, f"{config.web.url()}/orders/{row.order['pk']}")
    (example,) = flags.incident_examples(connection, [incident_id])
    shared = incident_title(
        example.field, _shown(config, order_rows(connection, [example.order_pk])[0]), example.reasons
    )
    count = sum(each.orders for each in flags.incident_sums(connection, [incident_id]))
    return _Item(
        as_text(f"{shared}: {counted(count, 'order')}"),
        reasons,
        f"{config.web.url()}/incidents/{incident_id}",
    )


def _shown(config: Config, row: OrderRow) -> Record:
    return {k: v for k, v in row.order.items() if config.alerts.personal_details or k in _IMPERSONAL}


def _reasons(config: Config, row: OrderRow) -> list[str]:
    """Someone may have typed a name into a list's reason, and another column could hold anything."""
    if config.alerts.personal_details:
        return row.reasons
    facts = [
        reason | {"why": ""} if reason["subject"] and "why" in reason else reason for reason in row.facts
    ]
    return [
        f"Unusual {fields.label(reason['subject'])}" if reason["code"].startswith("number_") else words
        for reason, words in zip(facts, word_reasons(facts, _shown(config, row)), strict=True)
    ]
