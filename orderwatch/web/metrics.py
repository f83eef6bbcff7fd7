"""`/metrics`, for Prometheus. All but the requests' times come from the database, so any process will do."""

import time
from collections.abc import Iterator

from flask import Blueprint, Flask, Response, current_app, g, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from orderwatch.db import history, marks, models, outbox, queue, sources, stream, upkeep, verdicts
from orderwatch.errors import StorageError
from orderwatch.insights.volume import KINDS
from orderwatch.monitor.context import Context
from orderwatch.monitor.drift import drift_summary
from orderwatch.monitor.status import current_problems
from orderwatch.times import SECOND
from orderwatch.web.api import require_token

calls = Blueprint("metrics", __name__)
calls.before_request(require_token)


def measure(app: Flask, context: Context) -> None:
    """Time the app's requests, and give it a registry of its own."""
    registry = app.extensions["metrics"] = CollectorRegistry()
    registry.register(_Shop(context))
    seconds = Histogram(
        "orderwatch_request_seconds", "Time to answer", ["endpoint", "status"], registry=registry
    )

    @app.before_request
    def start() -> None:
        g.started = time.perf_counter()

    @app.after_request
    def finish(response: Response) -> Response:
        seconds.labels(request.endpoint or "none", response.status_code).observe(
            time.perf_counter() - g.started
        )
        return response


@calls.get("/metrics")
def metrics() -> Response:
    """Answer in Prometheus's text format."""
    return Response(generate_latest(current_app.extensions["metrics"]), content_type=CONTENT_TYPE_LATEST)


class _Shop:
    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> list[Metric]:
        try:
            found = list(self._from_database())
        except StorageError:
            found = []
        return [*found, _gauge("database_up", "Whether the database answers", bool(found))]

    def _from_database(self) -> Iterator[Metric]:
        yield _gauge("problems", "Things that are wrong now", len(current_problems(self._context)))
        with self._context.database.read() as connection:
            counters = {
                "orders": ("Orders ever stored", upkeep.count_received(connection)),
                "flags": ("Flags ever raised", queue.latest_flag_id(connection)),
                "verdicts": ("Entries in the verdict log", verdicts.latest_id(connection)),
            }
            for name, (meaning, value) in counters.items():
                yield CounterMetricFamily(f"orderwatch_{name}", meaning, value)
            yield _gauge("pending_orders", "Orders that wait for a score", upkeep.count_pending(connection))
            yield _gauge("rejected_rows", "Rows that could not be read", upkeep.count_rejected(connection))
            yield _gauge("open_flags", "Flags to review", sum(queue.count_open(connection).values()))
            moments = {
                "last_order": ("When the latest order was placed", history.newest_time(connection)),
                "last_read": ("When a source was last read", sources.last_read(connection)),
                "worker_seen": (
                    "When background work last checked in",
                    max(marks.marks_named(connection, upkeep.ALIVE).values(), default=0),
                ),
            }
            if model := models.current_model(connection):
                moments["model_fitted"] = "When the model in use was fitted", model.trained_at
                yield _gauge("model_version", "The model in use", model.id)
            for name, (meaning, moment) in moments.items():
                yield _gauge(f"{name}_timestamp_seconds", meaning, moment / SECOND)
            waiting = {each.name: each.waiting for each in outbox.all_destinations(connection)}
            yield _gauges("alerts_waiting", "Alerts in the outbox", "destination", waiting)
            going_on = {
                each.kind for each in stream.latest_disruptions(connection, len(KINDS), ended_at=None)
            }
            yield _gauges(
                "stream_disrupted",
                "Whether a disruption is going on",
                "kind",
                {k: k in going_on for k in KINDS},
            )
            drift = {each["name"]: each["psi"] for each in drift_summary(connection)["features"]}
            yield _gauges("drift_psi", "Recent orders against the training window", "feature", drift)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"orderwatch_{name}", meaning, value)


def _gauges(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"orderwatch_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
