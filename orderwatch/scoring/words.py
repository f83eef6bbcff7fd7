"""The wording of reasons that come from people or from sampling, and not from a signal."""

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
WATCHED, RULE, TRUSTED, MANUAL = "watched", "rule", "trusted", "manual"
# These follow the verdicts, lists and rules as they now stand. Each has its place among a flag's own reasons.
ADJUSTMENTS = {WATCHED: -2, RULE: -2, CONFIRMED_LINK: -1, CONFIRMED_ALIKE: 1, DISMISSED_LINK: 1, TRUSTED: 2}


def _day(facts: Facts) -> str:
    given = to_datetime(facts["given_at"], facts["timezone"])
    return f"{given.day} {given:%B}"


def _confirmed(facts: Facts) -> str:
    kind = f" as {facts['kind']}" if facts["kind"] not in (None, "other") else ""
    return f"order {facts['other']}, confirmed{kind} on {_day(facts)}"


def _dismissed(facts: Facts) -> str:
    alike = "a bulk order like" if facts["subject"] == "bulk" else f"same {fields.label(facts['subject'])} as"
    return f"Ranked lower: {alike} order {facts['other']}, dismissed on {_day(facts)}"


def _listed(facts: Facts, how: str) -> str:
    what = "A product in it" if "line" in facts else f"Its {fields.label(facts['subject'])}"
    return f"{what} is {how}" + f": {facts['why']}" * bool(facts["why"])


def _trusted(facts: Facts) -> str:
    return (
        _listed(facts, "trusted") if facts["subject"] else f"Trusted by the rule \u201c{facts['why']}\u201d"
    )


WORDS: dict[str, Callable[[Facts], str]] = {
    CONFIRMED_LINK: lambda facts: f"Same {fields.label(facts['subject'])} as {_confirmed(facts)}",
    CONFIRMED_ALIKE: lambda facts: f"Resembles {_confirmed(facts)}",
    DISMISSED_LINK: _dismissed,
    WATCHED: lambda facts: _listed(facts, "on the watch list"),
    RULE: lambda facts: f"Matches the rule \u201c{facts['why']}\u201d",
    TRUSTED: _trusted,
    MANUAL: lambda facts: f"Flagged by {facts['reviewer']}",
    AUDIT: lambda _: "Picked at random from the orders that were not flagged, to estimate what is missed",
}
