"""The commands, each from a cold process: `import` against a pandas script, start-up, export and backtests.

python -m benchmarks.speed FILE [LABELLED_FILE...]

FILE needs `order_id`, `placed_at`, `total` and some other ids. Times are medians.
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.load import made_up, measured

BASELINE = Path(__file__).with_name("baseline.py")
LIBRARIES = "import numba, pandas, pydantic, sklearn.ensemble, sqlalchemy, typer"


def median(folder, *arguments, **options):
    return np.median([measured(folder, *arguments, **options)[0] for _ in range(5)])


def whole_job(home, path):
    runs = []
    for turn in range(5):
        (folder := home / str(turn)).mkdir()
        theirs = measured(folder, BASELINE, path, "baseline.db", command=sys.executable)
        runs.append([*theirs, *measured(folder, "import", path)])
    their_time, their_size, time_taken, size = np.median(runs, axis=0)
    print(f"The script: {their_time:.1f} s, {their_size:.0f} MB")
    print(f"import: {time_taken:.1f} s, {size:.0f} MB; {their_time / time_taken:.2f} times as fast")
    return folder


def main(path, *labelled):
    with TemporaryDirectory() as name:
        home, os.environ["NUMBA_CACHE_DIR"] = Path(name), f"{name}/numba"
        made_up(0, 1000, time.time()).to_csv(home / "small.csv", index=False)
        first, scan = measured(home, "scan", "small.csv")[0], median(home, "scan", "small.csv")
        libraries = median(home, "-c", LIBRARIES, command=sys.executable)
        print(f"scan of 1,000: {scan:.2f} s, its libraries {libraries:.2f}, the first run ever {first:.1f}")
        folder = whole_job(home, path)
        print(f"--help: {median(folder, '--help'):.2f} s; status: {median(folder, 'status'):.2f} s")
        export = median(folder, "export", "--status", "all", "--output", "all.csv")
        rows = len(pd.read_csv(folder / "all.csv", usecols=[0]))
        streaming = export - median(folder, "export", "--output", "none.csv")
        print(f"export: {rows / streaming:,.0f} rows a second, or {rows / export:,.0f} with its start")
        for each in labelled:
            seconds, size = measured(home, "backtest", each, "--label", "label", "--verdicts")
            print(f"backtest of {each.name} with verdicts: {seconds:.0f} s, {size:.0f} MB")


if __name__ == "__main__":
    main(*(Path(name).resolve() for name in sys.argv[1:]))
