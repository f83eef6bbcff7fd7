"""Keep the shop's customer segments, their names, and who is in them."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection

from orderwatch.arrays import Ints
from orderwatch.db import history, insights, marks, models, orders, upkeep
from orderwatch.db.identities import sharing_before
from orderwatch.errors import InputError
from orderwatch.insights.customers import customer_habits, owners_of, purchases_in
from orderwatch.insights.segments import LEAST_CUSTOMERS, Segmenter, describe_segments, fit_segments
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import Context
from orderwatch.monitor.flagging import main_currency, order_values
from orderwatch.monitor.results import Format, encode_tables
from orderwatch.times import DAY

MARK, _NAMES = "segments", "segment names"
MAX_NAME_LENGTH = 60

_WINDOW, _MOST_ORDERS, _CHUNK = 730 * DAY, 2_500_000, 100_000
_REFIT_AFTER, _REFIT_GROWTH = DAY, 1.25
# A page loads no more of one customer's orders than this, which is far past where segments differ.
_OWN_ORDERS = 1000


class _Customers(NamedTuple):
    purchases: pd.DataFrame
    owners: Ints
    habits: pd.DataFrame


def segments_now(context: Context, last: Mapping[str, Any]) -> dict[str, Any]:
    """Return the segments' state, given the last. They are refitted daily, and otherwise only described."""
    method, now = context.config.segments.method, context.clock()
    with context.database.read() as connection:
        found, usual = _everyone(connection, context), _usual_totals(connection)
        verdicts = insights.flag_verdicts(connection, 0)
    state = {"segmenter": None, "is_stable": False, "fitted_at": 0, "fitted_on": 0, "next_id": 1, **last}
    count = len(found.habits) if found else 0
    state |= {"customers": count, "currency": main_currency(context.config, usual), "profiles": []}
    if not found or count < LEAST_CUSTOMERS:
        return state
    grown = count >= _REFIT_GROWTH * state["fitted_on"]
    if grown or state.get("method") != method or now - state["fitted_at"] >= _REFIT_AFTER:
        state |= _refitted(found, context.config, state) | {"fitted_at": now, "fitted_on": count}
    if state["is_stable"]:
        ids = Segmenter(**state["segmenter"]).assign(found.habits)[0]
        given = pd.Series(verdicts, dtype="str").fillna("").astype("category").reindex(found.purchases["pk"])
        judged = found.purchases[["paid", "value", "items"]].assign(
            segment=np.append(ids, 0)[found.habits.index.get_indexer(found.owners)],
            flags=given.notna().to_numpy(),
            **{verdict: (given == verdict).to_numpy() for verdict in ("confirmed", "dismissed")},
        )
        described = describe_segments(found.habits, ids, judged)
        state["profiles"] = [{"id": segment, **profile} for segment, profile in described.items()]
        _name_new(context, state["profiles"])
    return state


def segment_summary(connection: Connection) -> dict[str, Any] | None:
    """Return the last state with each profile's `name`, and a `sentence` that says what it comes to."""
    if not (mark := marks.find_mark(connection, MARK)):
        return None
    state, names = mark.state["found"], _names(connection)
    profiles = [each | {"name": names[str(each["id"])]} for each in state["profiles"]]
    return state | {"profiles": profiles, "updated_at": mark.at, "sentence": _sentence(state)}


def rename_segment(context: Context, segment: int, name: str) -> None:
    """Name a segment. With a blank, it takes the name that is suggested now."""
    with context.database.write() as connection:
        profiles = {each["id"]: each for each in (segment_summary(connection) or {}).get("profiles", ())}
        if segment not in profiles:
            raise InputError("That segment is gone, since the customers have been grouped again.")
        name = " ".join(name.split()) or profiles[segment]["suggested"]
        if len(name) > MAX_NAME_LENGTH:
            raise InputError(f"A segment's name has up to {MAX_NAME_LENGTH} characters.")
        if any(each["name"].casefold() == name.casefold() for at, each in profiles.items() if at != segment):
            raise InputError(f"Another segment is called {name}. Choose a different name.")
        marks.set_mark(connection, _NAMES, context.clock(), _names(connection) | {str(segment): name})


def export_members(context: Context, kind: Format) -> Iterator[bytes]:
    """Yield a file of every customer's segment as of now, including those who are new since the fit."""
    table = pd.DataFrame({"customer_id": [], "segment": []}, dtype="str")
    with context.database.read() as connection:
        summary = segment_summary(connection)
        found = _everyone(connection, context) if summary and summary["profiles"] else None
        names = _names(connection)
    if summary and found:
        ids, degrees = Segmenter(**summary["segmenter"]).assign(found.habits)
        # A guest's order has only an e-mail address to name them by, so one with their id goes first.
        rows = np.argsort(found.purchases["account"].to_numpy() == 0, kind="stable")
        firsts = pd.Series(rows).groupby(found.owners[rows]).first()[found.habits.index]
        named = found.purchases[["name", "store"]].iloc[firsts].reset_index(drop=True)
        segments = pd.Series(ids).astype("str").map(names).astype("str")
        table = pd.DataFrame({"customer_id": named["name"], "segment": segments})
        if summary["method"] == "mixture":
            table["membership"] = pd.Series(degrees.round(3)).astype("str")
        if named["store"].nunique() > 1:
            table["store"] = named["store"].astype("str")
    yield from encode_tables([table.sort_values(["segment", "customer_id"])], kind, context.config.timezone)


def segment_of(
    context: Context, connection: Connection, pk: int, keys: Mapping[str, int]
) -> dict[str, Any] | None:
    """Return the profile of an order's customer's segment, with their `own` habits and `this` order."""
    summary, wanted = segment_summary(connection), {keys.get("customer_id", 0), keys.get("email", 0)} - {0}
    if not summary or not summary["profiles"] or not wanted:
        return None
    usual, now = _usual_totals(connection), _now(connection, context)

    def under(identities: set[int]) -> pd.DataFrame:
        where = sharing_before(identities, now + 1, _OWN_ORDERS, now - _WINDOW)
        return _purchases(connection, context.config, usual, where)

    purchases = under(wanted)
    if "customer_id" not in keys and (accounts := set(purchases["account"].tolist()) - {0}):
        purchases = under(wanted | accounts)
    owners, is_this = owners_of(purchases), (purchases["pk"] == pk).to_numpy()
    habits = customer_habits(purchases, owners, now)
    if not is_this.any() or (owner := owners[is_this][0]) not in habits.index:
        return None
    (segment,), (degree,) = Segmenter(**summary["segmenter"]).assign(habits.loc[[owner]])
    about = {
        "own": habits.loc[owner].to_dict(),
        "this": purchases[is_this].iloc[0].dropna().to_dict(),
        "membership": degree if summary["method"] == "mixture" else None,
        "currency": summary["currency"],
    }
    return next((each | about for each in summary["profiles"] if each["id"] == segment), None)


def _everyone(connection: Connection, context: Context) -> _Customers | None:
    now, usual = _now(connection, context), _usual_totals(connection)
    first = history.start_of_latest(connection, _MOST_ORDERS, history.placed(now - _WINDOW, now))
    within = history.placed_unindexed(max(first, now - _WINDOW), now)
    parts = [
        _purchases(connection, context.config, usual, history.keyed(after, _CHUNK) & within)
        for after in range(0, upkeep.count_received(connection), _CHUNK)
    ]
    if not any(map(len, parts)):
        return None
    purchases = pd.concat([part for part in parts if len(part)], ignore_index=True)
    owners = owners_of(purchases)
    return _Customers(purchases, owners, customer_habits(purchases, owners, now))


def _purchases(
    connection: Connection, config: Config, usual: Mapping[str, float], where: ColumnElement[bool]
) -> pd.DataFrame:
    batch = orders.load_purchases(connection, where)
    return purchases_in(batch, order_values(batch, config, usual))


def _now(connection: Connection, context: Context) -> int:
    """Recency counts from the shop's latest order, so that an old file does not make everyone lapsed."""
    return history.newest_time(connection, context.clock() + DAY)


def _usual_totals(connection: Connection) -> dict[str, float]:
    model = models.current_model(connection)
    return models.model_summary(connection, model.id)["usual_totals"] if model else {}


def _refitted(found: _Customers, config: Config, state: Mapping[str, Any]) -> dict[str, Any]:
    """If nothing stable is found, the earlier fit is kept out of sight, for its names to come back by."""
    paid, method = found.purchases["paid"].to_numpy(), config.segments.method
    latest = found.purchases.loc[paid, ["value", "items", "coupon"]].groupby(found.owners[paid]).last()
    earlier = state["segmenter"] and Segmenter(**state["segmenter"])
    if not (new := fit_segments(found.habits, latest, method, earlier, state["next_id"])):
        return {"method": method, "is_stable": False}
    next_id = max(state["next_id"], max(new.ids) + 1)
    return {"method": method, "is_stable": True, "segmenter": asdict(new), "next_id": next_id}


def _names(connection: Connection) -> dict[str, str]:
    return getattr(marks.find_mark(connection, _NAMES), "state", {})


def _name_new(context: Context, profiles: list[dict[str, Any]]) -> None:
    with context.database.write() as connection:
        names = _names(connection)
        for each in (each for each in profiles if str(each["id"]) not in names):
            taken = each["suggested"] in (names.get(str(other["id"])) for other in profiles)
            names[str(each["id"])] = each["suggested"] + f" {each['id']}" * taken
        marks.set_mark(connection, _NAMES, context.clock(), names)


def _sentence(state: Mapping[str, Any]) -> str:
    customers = f"{state['customers']:,} customers"
    if state["customers"] < LEAST_CUSTOMERS:
        return (
            f"Segments need {LEAST_CUSTOMERS} customers, known by an id or an e-mail address. "
            f"There are {state['customers']:,} so far."
        )
    if not state["profiles"]:
        other = " The method kmeans may still find one." * (state["method"] != "kmeans")
        return f"No stable grouping was found among the {customers}, so no segments are claimed.{other}"
    if state["segmenter"]["is_distinct"]:
        return f"The {customers} fall into {len(state['profiles'])} distinct segments."
    return f"The {customers} fall into {len(state['profiles'])} segments, which shade into one another."
