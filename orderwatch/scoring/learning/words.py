"""The wording of reasons that come from verdicts, or from sampling, and not from a signal."""

from collections.abc import Callable

from orderwatch import fields
from orderwatch.scoring.signals.base import Facts
from orderwatch.times import to_datetime

CONFIRMED_LINK, CONFIRMED_ALIKE, DISMISSED_LINK, AUDIT = (
    "confirmed_link",
    "confirmed_alike",
    "dismissed_link",
    "audit",
)


def _day(facts: Facts) -> str:
    given = to_datetime(facts["given_at"], facts["timezone"])
    return f"{given.day} {given:%B}"


def _confirmed(facts: Facts) -> str:
    kind = f" as {facts['kind']}" if facts["kind"] not in (None, "other") else ""
    return f"order {facts['other']}, confirmed{kind} on {_day(facts)}"


def _dismissed(facts: Facts) -> str:
    alike = "a bulk order like" if facts["subject"] == "bulk" else f"same {fields.label(facts['subject'])} as"
    return f"Ranked lower: {alike} order {facts['other']}, dismissed on {_day(facts)}"


WORDS: dict[str, Callable[[Facts], str]] = {
    CONFIRMED_LINK: lambda facts: f"Same {fields.label(facts['subject'])} as {_confirmed(facts)}",
    CONFIRMED_ALIKE: lambda facts: f"Resembles {_confirmed(facts)}",
    DISMISSED_LINK: _dismissed,
    AUDIT: lambda _: "Picked at random from the orders that were not flagged, to estimate what is missed",
}
