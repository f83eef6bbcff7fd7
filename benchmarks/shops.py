"""False alarms and caught trouble on simulated shops of three sizes.

python -m benchmarks.shops [--seeds N] [--sizes 20 500 20000]

Each shop is replayed as by `orderwatch backtest`, once clean and once with trouble planted throughout.
Every planted order counts but the first of a double submit, which is innocent.
"""

import argparse
from collections import Counter
from datetime import UTC, datetime

import numpy as np

from orderwatch.demo.shop import Shop
from orderwatch.demo.trouble import KINDS, double_submit
from orderwatch.monitor.backtest import replay
from orderwatch.monitor.config import Config
from orderwatch.orders import Batch
from orderwatch.times import DAY, from_datetime

START = from_datetime(datetime(2026, 1, 5, tzinfo=UTC))
# Orders a day: days simulated, and troubles planted.
SIZES = {20: (365, 24), 500: (120, 80), 20_000: (20, 160)}
CONFIG = Config(timezone="Europe/London")


def simulate(seed, size, troubles):
    """Return orders in time order, and the kind and number of the trouble that each planted one is from."""
    shop, days = Shop(seed, size, wholesale=0.1), SIZES[size][0]
    edges = np.linspace(START, START + days * DAY, troubles + 2).astype(np.int64).tolist()
    parts, planted = [], {}
    for turn in range(troubles + 1):
        orders = list(shop.orders_between(edges[turn], edges[turn + 1]))
        if turn < troubles:
            kind = KINDS[turn % len(KINDS)]
            bad = kind(shop, edges[turn + 1])
            planted |= {order["order_id"]: (kind.__name__, turn) for order in bad[kind is double_submit :]}
            orders += bad
        parts.append(Batch.from_records(orders))
    batch = Batch.concat(parts)
    return batch.take(batch.time_order()), planted


def measure(size, seeds):
    ordinary, orders, troubles = np.zeros(2), Counter(), Counter()
    for seed in seeds:
        clean = replay(simulate(seed, size, 0)[0], CONFIG, 0.01)
        ordinary += clean.flagged.sum(), len(clean.flagged)
        batch, planted = simulate(seed, size, SIZES[size][1])
        result = replay(batch, CONFIG, 0.01)
        caught = {}
        for order_id, flagged in zip(result.orders.orders["order_id"], result.flagged, strict=True):
            if order_id in planted:
                caught.setdefault(planted[order_id], []).append(flagged)
        for (kind, _), flags in caught.items():
            orders.update({(kind, "flagged"): sum(flags), (kind, "all"): len(flags)})
            troubles.update({(kind, "flagged"): any(flags), (kind, "all"): 1})

    share = ordinary[0] / ordinary[1]
    print(f"{size:,} orders a day: {share:.3%} of {ordinary[1]:,.0f} clean orders flagged, ", end="")
    print(f"{share / CONFIG.flags.false_alarm_rate:.2f} times the setting")
    for name, counts in (("troubles with a flag", troubles), ("their orders flagged", orders)):
        flagged, total = (sum(n for (_, what), n in counts.items() if what == w) for w in ("flagged", "all"))
        kinds = (f"{k.__name__} {counts[k.__name__, 'flagged']}/{counts[k.__name__, 'all']}" for k in KINDS)
        print(f"  {name}: {flagged} of {total} ({flagged / total:.1%}); {', '.join(kinds)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--sizes", type=int, nargs="+", default=list(SIZES), choices=list(SIZES))
    arguments = parser.parse_args()
    for size in arguments.sizes:
        measure(size, arguments.seeds)
