"""Working on orders together: claims, notes, waiting for the customer, and flags raised by hand."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from orderwatch.db import flags, holds, orders, verdicts
from orderwatch.db.tables import AnyRow
from orderwatch.errors import ConflictError, InputError
from orderwatch.monitor.context import Context
from orderwatch.monitor.flagging import new_flag, raise_flags
from orderwatch.monitor.review import check_note
from orderwatch.scoring.policy import ASKED_FOR
from orderwatch.scoring.words import MANUAL
from orderwatch.times import HOUR, MINUTE

CLAIM_LAPSES = 30 * MINUTE
MAX_WAIT_HOURS = 24 * 30


def hold_in_force(found: Iterable[AnyRow], now: int) -> AnyRow | None:
    """Return the latest of some holds that is a wait, or a claim that has not lapsed."""
    live = (hold for hold in found if hold.remind_at or hold.active_at > now - CLAIM_LAPSES)
    return max(live, key=lambda hold: hold.active_at, default=None)


def claim(context: Context, pks: Sequence[int], reviewer: str) -> None:
    """Tell the others that someone is working on some orders, unless one of them is already."""
    with context.database.write() as connection:
        claims = (hold for hold in holds.holds_of(connection, pks) if not hold.remind_at)
        if (other := hold_in_force(claims, context.clock())) and other.reviewer != reviewer:
            raise ConflictError(f"{other.reviewer} has just claimed this.")
        _hold(connection, pks, "claimed", reviewer, context.clock(), None, None)


def wait_for_customer(context: Context, pks: Sequence[int], reviewer: str, hours: int, note: str) -> None:
    """Take orders off the queue, until a reminder brings them back at its top."""
    check_note(note)
    if not 0 < hours <= MAX_WAIT_HOURS:
        raise InputError(f"A reminder can be up to {MAX_WAIT_HOURS // 24} days away.")
    now = context.clock()
    with context.database.write() as connection:
        _hold(connection, pks, "waiting", reviewer, now, now + hours * HOUR, note)


def release(context: Context, pks: Sequence[int], reviewer: str) -> None:
    """End the claim or the wait on some orders."""
    with context.database.write() as connection:
        if held := [hold.order_pk for hold in holds.holds_of(connection, pks)]:
            holds.release(connection, held)
            holds.add_events(
                connection, held, action="released", reviewer=reviewer, happened_at=context.clock()
            )
            flags.place_flags(connection, held)


def add_note(context: Context, pks: Sequence[int], reviewer: str, note: str) -> None:
    """Add a note to some orders, which also keeps its writer's claim alive."""
    check_note(note)
    if not note or not pks:
        raise InputError("Write the note first.")
    now = context.clock()
    with context.database.write() as connection:
        holds.add_events(connection, pks, action="noted", reviewer=reviewer, happened_at=now, note=note)
        holds.keep_active(connection, pks, reviewer, now)


def flag_by_hand(context: Context, pk: int, reviewer: str, note: str) -> None:
    """Put an order in the queue, where it stays until it is decided."""
    check_note(note)
    now = context.clock()
    with context.database.write() as connection:
        flag = flags.live_flags(connection, [pk]).get(pk)
        if (flag and flag.open) or verdicts.standing(verdicts.logs_of(connection, [pk]).get(pk, ())):
            raise ConflictError("That order is already in the queue, or decided.")
        batch = orders.load_by_keys(connection, [pk], "received_at", "score")
        flags.withdraw_flags(connection, [pk], now)
        reason = {"code": MANUAL, "subject": "", "reviewer": reviewer}
        ranked = {"score": batch.records()[0].get("score"), "priority": ASKED_FOR, "recent": True}
        raise_flags(connection, [new_flag(batch, 0, [reason], [], manual=True, **ranked)], now)
        holds.add_events(connection, [pk], action="flagged", reviewer=reviewer, happened_at=now, note=note)


def wake_reminders(context: Context) -> None:
    """Bring back the orders whose wait is over."""
    now = context.clock()
    with context.database.read() as connection:
        pks = [hold.order_pk for hold in holds.falling_due(connection, now)]
    if pks:
        with context.database.write() as connection:
            holds.mark_due(connection, pks, now)
            flags.place_flags(connection, pks)


def _hold(
    connection: Connection,
    pks: Sequence[int],
    action: str,
    reviewer: str,
    now: int,
    remind_at: int | None,
    note: str | None,
) -> None:
    undecided = [pk for pk, flag in flags.live_flags(connection, pks).items() if flag.open]
    if not undecided:
        raise ConflictError("That is no longer in the queue.")
    holds.hold(connection, undecided, reviewer=reviewer, active_at=now, remind_at=remind_at)
    holds.add_events(connection, undecided, action=action, reviewer=reviewer, happened_at=now, note=note)
    flags.place_flags(connection, undecided)
