"""Run reading, scoring and refitting in the background."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from orderwatch.db import upkeep
from orderwatch.monitor.context import Context
from orderwatch.monitor.desk import wake_reminders
from orderwatch.monitor.payments import attach_payments
from orderwatch.monitor.polling import Poller
from orderwatch.monitor.ranking import rank_queue
from orderwatch.monitor.scoring import score_pending
from orderwatch.monitor.training import refit_if_due
from orderwatch.monitor.watch import Watcher

# Refitting is checked less often than sources are. Whether it is due comes from the database.
_POLLS_PER_REFIT_CHECK = 5


@contextmanager
def running(context: Context, watcher: Watcher) -> Iterator[None]:
    """Run the jobs, starting at once, until the block ends."""

    def read_and_score() -> None:
        context.attempt("Reading", watcher.poll)
        context.attempt("Matching payments", lambda: attach_payments(context))
        context.attempt("Scoring", lambda: score_pending(context))
        context.attempt("Reminding", lambda: wake_reminders(context))
        context.attempt("Ranking", lambda: rank_queue(context))

    def keep_model() -> None:
        context.attempt("Refitting", lambda: refit_if_due(context))

    # A run that comes due while the last is still going is dropped, which is wanted: the next catches up.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    pollers = [Poller(context, source) for source in context.config.polled_sources]
    threads = {"default": {"type": "threadpool", "max_workers": 2 + len(pollers)}}
    scheduler = BackgroundScheduler(
        timezone=UTC, executors=threads, job_defaults={"misfire_grace_time": None}
    )
    seconds = context.config.schedule.poll_seconds
    for job, interval in ((read_and_score, seconds), (keep_model, seconds * _POLLS_PER_REFIT_CHECK)):
        scheduler.add_job(job, "interval", seconds=interval, next_run_time=datetime.now(UTC))
    for poller in pollers:
        work, interval = (f"Reading {poller.source.name}", poller.poll), poller.source.poll_seconds
        scheduler.add_job(
            context.attempt, "interval", work, seconds=interval, next_run_time=datetime.now(UTC)
        )
    # A problem with a source that has since been taken out of the settings would otherwise stay for ever.
    with context.database.write() as connection:
        upkeep.clear_problems(connection, "Reading ")
    scheduler.start()
    try:
        yield
    finally:
        context.stopping.set()
        scheduler.shutdown()
        for poller in pollers:
            poller.close()
