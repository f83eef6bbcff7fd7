"""Run reading, scoring and refitting in the background."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from orderwatch.monitor.context import Context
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
        context.attempt("Scoring", lambda: score_pending(context))
        context.attempt("Ranking", lambda: rank_queue(context))

    def keep_model() -> None:
        context.attempt("Refitting", lambda: refit_if_due(context))

    # A run that comes due while the last is still going is dropped, which is wanted: the next catches up.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
    seconds = context.config.schedule.poll_seconds
    for job, interval in ((read_and_score, seconds), (keep_model, seconds * _POLLS_PER_REFIT_CHECK)):
        scheduler.add_job(job, "interval", seconds=interval, next_run_time=datetime.now(UTC))
    scheduler.start()
    try:
        yield
    finally:
        context.stopping.set()
        scheduler.shutdown()
