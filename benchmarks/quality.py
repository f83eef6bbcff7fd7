"""Bad orders found in a 1% review budget, by Orderwatch and its peers, on labelled files.

python -m benchmarks.quality FILE... [--no-peers]

Each file needs the column `label`. The ratio is the geometric mean, over the files, of what a method finds
divided by what the best peer finds with a notebook's inputs and no labels.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import PEERS, found_by_peers, notebook_inputs, orderwatch_inputs
from orderwatch.monitor.backtest import read_labelled, replay
from orderwatch.monitor.config import Config
from orderwatch.monitor.scripted import ScriptedReviewer
from orderwatch.times import DAY

BUDGET = 0.01


def measure(path, with_peers):
    orders, _, bad = read_labelled(path, Config(), "label", lambda _: None)
    wrong = np.random.default_rng(0).random(len(bad)) < 0.1
    reviewers = {
        "Orderwatch": None,
        "Orderwatch, with verdicts": ScriptedReviewer(bad, True, None),
        "Orderwatch, with verdicts and outcomes after 7 days": ScriptedReviewer(bad, True, 7 * DAY),
        "Orderwatch, with verdicts of which 1 in 10 is wrong": ScriptedReviewer(bad ^ wrong, True, None),
    }
    found = {}
    for name, reviewer in reviewers.items():
        reviewed = replay(orders, Config(), BUDGET, reviewer).reviewed
        found[name] = bad[-len(reviewed) :][reviewed].sum()
    if with_peers:
        with warnings.catch_warnings(action="ignore"):
            found |= found_by_peers(notebook_inputs(path, orders), bad, BUDGET)
            helped = found_by_peers(orderwatch_inputs(orders), bad, BUDGET)
        found |= {f"{name}, on our signals": count for name, count in helped.items()}
    return found


def main(files, no_peers):
    table = pd.DataFrame({path.name.split(".")[0]: measure(path, not no_peers) for path in files})
    if not no_peers:
        table.loc["Best peer without labels"] = table.loc[list(PEERS)].max()
        table["ratio"] = np.exp(np.log(table / table.loc["Best peer without labels"]).mean(axis=1)).round(2)
    print(table.to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--no-peers", action="store_true")
    main(**vars(parser.parse_args()))
