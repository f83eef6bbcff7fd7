"""Keep the model in step with the shop: refit when the world has changed, and never on a broken pipeline."""

from pathlib import PurePath
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection

from orderwatch.db import flags, history, marks, models, sources, stream, upkeep
from orderwatch.monitor.context import Context
from orderwatch.times import DAY, MINUTE, WEEK
lazy from orderwatch.db import orders
lazy from orderwatch.insights import pipeline
lazy from orderwatch.insights.drift import measure_drift
lazy from orderwatch.insights.pipeline import Fault
lazy from orderwatch.monitor.training import LEARN_FROM, refit, refit_cause
lazy from orderwatch.orders import Batch, float_column

_DRIFT, _PIPELINE = "drift", "pipeline"
_CHECK_EVERY = 15 * MINUTE
_SAMPLE, _LEAST_SAMPLE = 1500, 200
# The pipeline is judged on at least this long, so that one burst of card testing cannot pass for it.
_PIPELINE_SPAN = 30 * MINUTE
# With nobody to ask, a change that has lasted this long is taken to be meant.
_ACCEPTED_AFTER = WEEK


def keep_model(context: Context, *, measuring: bool = True) -> None:
    """Refit if that is due or the orders have drifted, unless they look broken. Quick when nothing is new."""
    cause = refit_cause(context)
    with context.database.read() as connection:
        current, received = models.current_model(connection), upkeep.count_received(connection)
        last = marks.find_mark(connection, _PIPELINE)
    if not current or not (measuring or cause):
        return
    broken = bool(last and last.state["faults"])
    aged = not last or context.clock() - last.at >= _CHECK_EVERY
    news = not last or last.state["received"] != received
    if (aged and (news or broken)) or (news and cause and not broken):
        broken = _check_pipeline(context, current.id, received)
        if measuring and not broken and _has_just_drifted(context, current.id):
            cause = "drift"
    if cause and not broken:
        refit(context, cause)


def accept_faults(context: Context) -> None:
    """Take the pipeline's present changes as meant, and learn from the orders as they now are."""
    with context.database.write() as connection:
        if last := marks.find_mark(connection, _PIPELINE):
            marks.set_mark(connection, _PIPELINE, last.at, _accepted(connection, last.state))
    context.report(_PIPELINE, {}, everywhere=True)


def drift_summary(connection: Connection) -> dict[str, Any]:
    """Return the last findings, and a `sentence` that says what they come to."""
    found, checked = marks.find_mark(connection, _DRIFT), marks.find_mark(connection, _PIPELINE)
    faults = [f"{headline}: {detail}." for _, headline, detail in checked.state["faults"]] if checked else []
    state: dict[str, Any] = (
        found.state | {"checked_at": found.at} if found else {"drifted": False, "features": []}
    )
    current = models.current_model(connection)
    if faults:
        sentence = "This looks like broken data, not changing customers, so the model is not refitted on it."
    elif not found:
        sentence = f"Drift is measured by the running service, once there are {2 * _LEAST_SAMPLE} orders."
    elif state["drifted"]:
        how = f", most in {' and '.join(state['moved'])}" if state["moved"] else ", a little in several ways"
        done = (
            "It is held by a rollback, so it was not refitted."
            if current and current.is_held
            else ("It has been refitted, and follows them more closely as they add up.")
        )
        sentence = f"Recent orders differ from those that the model learned from{how}. {done}"
    else:
        sentence = "Recent orders look like those that the model learned from."
    return state | {"faults": faults, "sentence": sentence}


def _check_pipeline(context: Context, model_id: int, received: int) -> bool:
    now, roles = context.clock(), context.roles()
    with context.database.read() as connection:
        past = history.placed(0, now + DAY)
        newest = history.newest_time(connection, now + DAY)
        start = min(history.start_of_latest(connection, pipeline.LEAST_ORDERS, past), newest - _PIPELINE_SPAN)
        lately = _sample(connection, history.placed(start, newest), _LEAST_SAMPLE)
        before = _sample(connection, _trained_on(connection, model_id, start), _SAMPLE)
        feeds = {each.id: _feed(each) for each in sources.all_sources(connection)}
    found = (
        _faults(before, lately, feeds, roles)
        if min(len(before), len(lately)) >= pipeline.LEAST_ORDERS
        else []
    )
    with context.database.write() as connection:
        last = getattr(marks.find_mark(connection, _PIPELINE), "state", {"accepted": [], "faults": []})
        accepted = [fault.headline for fault in found if fault.headline in last["accepted"]]
        faults = [fault for fault in found if fault.headline not in accepted]
        began = (
            {name: last[name] for name in ("since", "first_order")}
            if last["faults"]
            else {"since": now, "first_order": start}
        )
        state = {"received": received, "accepted": accepted, "faults": faults, **began}
        state = _accepted(connection, state) if now - state["since"] >= _ACCEPTED_AFTER else state
        marks.set_mark(connection, _PIPELINE, now, state)
    advice = "Check the source, or accept the change on the Model page."
    context.report(
        _PIPELINE,
        {f.headline: f"{f.headline}: {f.detail}. {advice}" for f in state["faults"]},
        everywhere=True,
    )
    return bool(state["faults"])


def _accepted(connection: Connection, state: dict[str, Any]) -> dict[str, Any]:
    """Amounts in the old unit would spoil every norm, so later models leave those orders out."""
    if any(kind == pipeline.UNIT for kind, _, _ in state["faults"]):
        marks.set_mark(connection, LEARN_FROM, state["first_order"])
    return state | {
        "faults": [],
        "accepted": [*state["accepted"], *(headline for _, headline, _ in state["faults"])],
    }


def _faults(before: Batch, lately: Batch, feeds: dict[int, tuple[str, str]], roles: Any) -> list[Fault]:
    """Sources differ in their columns, so each is compared with its own past, or else with its format's."""
    old, new = (
        np.array([feeds.get(int(at), ("", "")) for at in np.nan_to_num(float_column(b.orders, "source_id"))])
        for b in (before, lately)
    )
    found = list(pipeline.changed_units(before, lately))
    for feed in np.unique(new, axis=0):
        own = (old == feed).all(axis=1)
        own = own if own.sum() >= pipeline.LEAST_ORDERS else old[:, 0] == feed[0]
        own_before = before.take(np.flatnonzero(own))
        own_lately = lately.take(np.flatnonzero((new == feed).all(axis=1)))
        if min(len(own_before), len(own_lately)) >= pipeline.LEAST_ORDERS:
            found += [
                *pipeline.missing_columns(own_before, own_lately, roles),
                *pipeline.changed_units(before, own_lately),
            ]
    return list({fault.headline: fault for fault in found}.values())


def _feed(source: Any) -> tuple[str, str]:
    """Return a source's format and its place. The files of one folder share one."""
    place = str(PurePath(source.name).parent) if source.kind == "file" else source.name
    return f"{source.kind} {source.platform or (source.layout and sorted(source.layout['mapping']))}", place


def _has_just_drifted(context: Context, model_id: int) -> bool:
    """Compare the last day, or more in a small shop, with the model's window, but for sales and flags."""
    now = context.clock()
    with context.database.read() as connection:
        ordinary = history.placed(0, now + DAY) & history.outside(stream.sale_spans(connection))
        newest = history.start_of_latest(connection, 1, ordinary)
        start = min(history.start_of_latest(connection, _LEAST_SAMPLE, ordinary), newest - DAY)
        lately = _sample(connection, ordinary & history.placed_from(start), _SAMPLE)
        before = _sample(connection, ordinary & _trained_on(connection, model_id, start), _SAMPLE)
        flagged = np.isin(
            orders.keys_of(lately), list(flags.live_flags(connection, orders.keys_of(lately).tolist()))
        )
    if min(len(before), len(lately)) < _LEAST_SAMPLE:
        return False
    # When most orders are flagged, it is the model that is out of date.
    found = measure_drift(
        before, lately.take(np.flatnonzero(~flagged | (flagged.mean() > 0.5))), context.roles()
    )
    with context.database.write() as connection:
        last = marks.find_mark(connection, _DRIFT)
        refitted_at = last.state["refitted_at"] if last else 0
        is_new = found["drifted"] and not (last and last.state["drifted"]) and now - refitted_at >= DAY / 4
        marks.set_mark(
            connection, _DRIFT, now, found | {"since": start, "refitted_at": now if is_new else refitted_at}
        )
    return is_new


def _trained_on(connection: Connection, model_id: int, before: int) -> ColumnElement[bool]:
    """Return the model's window up to a moment, or all of it if it had hardly begun by then."""
    summary = models.model_summary(connection, model_id)
    earlier = history.placed(summary["first_at"], min(summary["last_at"], before - 1))
    starts_late = summary["first_at"] >= before - 1
    return history.placed(summary["first_at"], summary["last_at"]) if starts_late else earlier


def _sample(connection: Connection, where: ColumnElement[bool], size: int) -> Batch:
    pks = np.sort(history.keys_where(connection, where))
    return orders.load_by_keys(
        connection, np.random.default_rng(0).permutation(pks)[:size].tolist(), "source_id"
    )
