"""Run reading, scoring and refitting in the background."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from orderwatch.errors import OrderwatchError, StorageError
from orderwatch.monitor.context import Context, log
from orderwatch.monitor.scoring import score_pending
from orderwatch.monitor.training import refit_if_due
from orderwatch.monitor.watch import Watcher

# Refitting is checked less often than sources are. Whether it is due comes from the database.
_POLLS_PER_REFIT_CHECK = 5


@contextmanager
def running(context: Context, watcher: Watcher) -> Iterator[None]:
    """Run the jobs, starting at once, until the block ends."""

    def read_and_score() -> None:
        attempt(context, "Reading", watcher.poll)
        attempt(context, "Scoring", lambda: score_pending(context))

    def keep_model() -> None:
        attempt(context, "Refitting", lambda: refit_if_due(context))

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


def attempt(context: Context, job: str, work: Callable[[], object]) -> None:
    """Do a job, and report its failure until it next succeeds."""
    failures: dict[str, str] = context.cache.setdefault("failures", {})
    try:
        work()
        failures.pop(job, None)
    except Exception as error:  # The service outlives whatever one run raises.
        message = f"{job} failed: {error if isinstance(error, OrderwatchError) else repr(error)}"
        if failures.get(job) != message:
            log.error("%s", message, exc_info=not isinstance(error, OrderwatchError))
        failures[job] = message
    # If the database is what failed, this process's pages still show the failure, from the cache.
    with suppress(StorageError):
        context.report(job, {job: failures[job]} if job in failures else {})
