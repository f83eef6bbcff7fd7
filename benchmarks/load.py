"""What the benchmarks that load a running service share: made-up orders, the service, and a client."""

import http.client
import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import pandas as pd

COMMAND = str(Path(sys.executable).with_name("orderwatch"))
SECONDS_APART = 10

_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print([time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024])
"""


def made_up(first, count, end):
    """Return a row for each of some orders, the last of which is placed at `end`."""
    random, numbers = np.random.default_rng(first), np.arange(first, first + count)
    people, products = random.integers(1, 150_000, count), random.integers(1, 500, count)

    def text(prefix, values):
        return prefix + pd.Series(values).astype(str)

    ago = pd.to_timedelta((numbers[-1] - numbers) * SECONDS_APART, "s")
    return pd.DataFrame(
        {
            "order_id": text("", numbers),
            "placed_at": np.datetime_as_string((pd.Timestamp(end, unit="s") - ago).to_numpy(), "s"),
            "email": text("buyer", people) + "@example.com",
            "card_id": text("card", people + 10**6 * (random.random(count) < 0.05)),
            "status": "paid",
            "sku": text("p", products),
            "quantity": random.geometric(0.6, count),
            "unit_price": ((10 + products % 40) * random.lognormal(0, 0.1, count)).round(2),
        }
    )


def card_orders(size, seed):
    """A card network's orders: 5,000 customers at 10,000 terminals."""
    random = np.random.default_rng(seed)
    ids = {"customer_id": random.integers(5000, size=size), "terminal_id": random.integers(10_000, size=size)}
    return pd.DataFrame(ids).assign(total=random.lognormal(3.7, 0.6, size).round(2))


def orderwatch(folder, *arguments):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], cwd=folder, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


def measured(folder, *arguments, command=COMMAND):
    """Run a command, and return its seconds and its peak megabytes.

    A child would start out with this process's peak, so a small one in between starts it.
    """
    given = [sys.executable, "-c", _MEASURE, command, *map(str, arguments)]
    return json.loads(subprocess.run(given, cwd=folder, capture_output=True, check=True).stdout)


def status(folder):
    return json.loads(orderwatch(folder, "status", "--json"))


@contextmanager
def service(folder, *arguments, **options):
    """Start `orderwatch run`, and yield the process and the first address that it prints."""
    command = [COMMAND, "run", "--port", "0", *arguments]
    options.setdefault("stderr", subprocess.DEVNULL)
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, re.search(r"http\S+", process.stdout.readline())[0]
        finally:
            process.kill()


class Client:
    """One connection, kept open. It is lighter than `requests`, which would take a core from the service."""

    def __init__(self, url, token=None):
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def send(self, path, body=None, **headers):
        """Return the response, with its `text`, and the `milliseconds` that it took."""
        started = time.perf_counter()
        self._connection.request("GET" if body is None else "POST", path, body, self._headers | headers)
        response = self._connection.getresponse()
        response.text, response.milliseconds = (
            response.read().decode(),
            1000 * (time.perf_counter() - started),
        )
        if cookie := response.getheader("Set-Cookie"):
            self._headers["Cookie"] = cookie.partition(";")[0]
        return response

    def sign_in(self, link):
        self.send(urlsplit(link).path)
        self._csrf = re.search(r'name="csrf_token" value="(.*?)"', self.send("/lists").text)[1]

    def submit(self, path, **form):
        body = urlencode(form | {"csrf_token": self._csrf})
        return self.send(path, body, **{"Content-Type": "application/x-www-form-urlencoded"})
