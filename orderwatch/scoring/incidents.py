"""Flags with one cause belong together, as one incident to review."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from orderwatch import fields
from orderwatch.orders import Record
from orderwatch.scoring.reasons import Reason
from orderwatch.scoring.signals.base import Scene
from orderwatch.scoring.signals.rings import is_public, personal_share
from orderwatch.times import DAY

LINK_WITHIN = DAY

_PRICE, _DECLINES = "price", "declines"


class Cause(NamedTuple):
    """Something a flag may share with others. It is `named` if one of the flag's reasons is about it."""

    key: int
    field: str
    named: bool


@dataclass(frozen=True)
class Linkable:
    """A flag, as far as linking needs it."""

    placed_at: int
    causes: list[Cause]
    incident: int | None = None


@dataclass(frozen=True)
class Incident:
    """The keys of linked flags, the field that most of them share, and one flag that has it."""

    members: list[int]
    field: str
    example: int


def find_causes(scene: Scene, reasons: Sequence[Sequence[Reason]]) -> list[list[Cause]]:
    """Return each row's causes: its identities, and a product whose price is off.

    A public or busy identity is on too many orders to link them, unless the flag is about it.
    """
    keys = {field: values[scene.rows] for field, values in scene.timeline.keys.items() if field != "coupon"}
    personal = {f: ~is_public(scene, f) & (personal_share(scene.norms, f, keys[f]) == 1) for f in keys}
    found = []
    for at, its_reasons in enumerate(reasons):
        named = {reason["subject"] for reason in its_reasons[:1]}
        linking = [field for field in keys if keys[field][at] and (personal[field][at] or field in named)]
        causes = [Cause(int(keys[field][at]), field, field in named) for field in linking]
        causes += [Cause(r["product_key"], _PRICE, True) for r in its_reasons if r["code"].startswith(_PRICE)]
        # Failures all over the shop link flags only when nothing nearer explains them.
        if [reason["code"] for reason in its_reasons[:1]] == ["declines_run"]:
            causes.append(Cause(1, _DECLINES, True))
        found.append(causes)
    return found


def link_flags(flags: Mapping[int, Linkable]) -> list[Incident]:
    """Group flags that share a cause within a day of each other, or are in one incident already."""
    parents = {at: at for at in flags}

    def root(at: int) -> int:
        while parents[at] != at:
            parents[at] = parents[parents[at]]
            at = parents[at]
        return at

    sharers: dict[object, list[int]] = {}
    for at in sorted(flags, key=lambda at: flags[at].placed_at):
        for cause in flags[at].causes:
            sharers.setdefault(cause.key, []).append(at)
        if flags[at].incident is not None:
            sharers.setdefault(("incident", flags[at].incident), []).append(at)
    for key, members in sharers.items():
        for earlier, later in pairwise(members):
            if isinstance(key, tuple) or flags[later].placed_at - flags[earlier].placed_at <= LINK_WITHIN:
                parents[root(later)] = root(earlier)

    groups: dict[int, list[int]] = {}
    for at in flags:
        groups.setdefault(root(at), []).append(at)
    return [_described(members, flags) for members in groups.values() if len(members) > 1]


def incident_title(field: str, order: Record, reasons: Sequence[Reason]) -> str:
    """Say what an incident's flags share, from one of its orders and that order's reasons."""
    if field == _DECLINES:
        return "A run of failed payments"
    if field == _PRICE:
        return "Price of " + next(
            (r["product"] for r in reasons if r["code"].startswith(_PRICE)), "one product"
        )
    return f"Same {fields.label(field)} {order.get(field, '')}".rstrip()


def _described(members: list[int], flags: Mapping[int, Linkable]) -> Incident:
    votes = Counter[int]()
    examples: dict[int, tuple[str, int]] = {}
    for at in members:
        for cause in flags[at].causes:
            votes[cause.key] += 3 if cause.named else 2
            examples.setdefault(cause.key, (cause.field, at))
    return Incident(members, *examples[votes.most_common(1)[0][0]])
