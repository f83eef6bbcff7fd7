"""Run reading, scoring, refitting, watching and alerting in the background."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

from apscheduler.schedulers.background import BackgroundScheduler

from orderwatch.db import upkeep
from orderwatch.monitor.alerts.destinations import configured_destinations
from orderwatch.monitor.alerts.digest import digest_if_due
from orderwatch.monitor.alerts.sending import job_name, register, send_due
from orderwatch.monitor.context import Context
from orderwatch.monitor.desk import wake_reminders
from orderwatch.monitor.drift import keep_model
from orderwatch.monitor.insights import keep_insights
from orderwatch.monitor.payments import attach_payments
from orderwatch.monitor.polling import Poller
from orderwatch.monitor.pulse import beat
from orderwatch.monitor.ranking import rank_queue
from orderwatch.monitor.retention import delete_expired
from orderwatch.monitor.scoring import score_pending
from orderwatch.monitor.stream import watch_sources, watch_stream
from orderwatch.monitor.watch import Watcher
from orderwatch.times import MINUTE

# These are looked at less often than sources are. Whether anything is due comes from the database.
_POLLS_PER_INSIGHT, _POLLS_PER_REFIT_CHECK, _POLLS_PER_BEAT = 2, 5, 15
_CATCHING_UP = 5 * MINUTE

Jobs = Mapping[str, Callable[[], object]]


@contextmanager
def running(context: Context, watcher: Watcher) -> Iterator[None]:
    """Run the jobs, starting at once, until the block ends."""
    pollers = [Poller(context, source) for source in context.config.polled_sources]
    groups = _groups(context, watcher, pollers)
    # A run that comes due while the last is still going is dropped, which is wanted: the next catches up.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    threads = {"default": {"type": "threadpool", "max_workers": len(groups)}}
    scheduler = BackgroundScheduler(
        timezone=UTC, executors=threads, job_defaults={"misfire_grace_time": None}
    )
    for seconds, jobs in groups:
        scheduler.add_job(_run, "interval", (context, jobs), seconds=seconds, next_run_time=datetime.now(UTC))
    # A problem with a source or destination that has left the settings would otherwise stay for ever.
    current = tuple(name for _, jobs in groups for name in jobs if " " in name)
    with context.database.write() as connection:
        upkeep.clear_problems(
            connection,
            lambda p: (
                p.area.startswith(current) or not p.area.startswith(("Reading ", "Sending ", "The heartbeat"))
            ),
        )
    context.cache["caught up at"] = context.clock() + _CATCHING_UP
    scheduler.start()
    try:
        yield
    finally:
        context.stopping.set()
        scheduler.shutdown()
        for poller in pollers:
            poller.close()


def _groups(context: Context, watcher: Watcher, pollers: list[Poller]) -> list[tuple[float, Jobs]]:
    """Return the jobs by how often they run. Each group has a thread, so that it never waits for another."""
    seconds, destinations = context.config.schedule.poll_seconds, configured_destinations(context.config)
    register(context, destinations, afresh=True)
    scoring: Jobs = {
        "Matching payments": partial(attach_payments, context),
        "Scoring": partial(score_pending, context, sharing=context.database.shared),
        "Reminding": partial(wake_reminders, context),
        "Ranking": partial(rank_queue, context),
    }
    slow: Jobs = {"Refitting": partial(keep_model, context), "Retention": partial(delete_expired, context)}
    watching: Jobs = {
        "Checking in": partial(beat, context, destinations),
        "Watching the stream": partial(watch_stream, context),
        "Watching the sources": partial(watch_sources, context),
        "The digest": partial(digest_if_due, context),
    }
    return [
        (seconds, {"Reading": watcher.poll}),
        (seconds, scoring),
        (seconds * _POLLS_PER_REFIT_CHECK, slow),
        (seconds * _POLLS_PER_INSIGHT, {"Insights": partial(keep_insights, context)}),
        (min(seconds * _POLLS_PER_BEAT, 30), watching),
        *((each.source.poll_seconds, {f"Reading {each.source.name}": each.poll}) for each in pollers),
        *((min(seconds, 2), {job_name(each): partial(send_due, context, each)}) for each in destinations),
    ]


def _run(context: Context, jobs: Jobs) -> None:
    for name, work in jobs.items():
        if not context.stopping.is_set():
            context.attempt(name, work)
