"""The five detectors on ADBench's tables, by the protocol of Han et al. (2022).

python -m benchmarks.adbench FOLDER

FOLDER holds the paper's `.npz` tables. Each detector has its class's defaults, and the five together are
calibrated as in the product and equally weighted.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

from orderwatch.detectors.registry import DetectorSpec
from orderwatch.scoring.ensemble import fit_ensemble
from orderwatch.scoring.model import DEFAULT_DETECTORS

SEEDS = (1, 2, 3)
SPECS = {name: DetectorSpec(name) for name in DEFAULT_DETECTORS}


def aucs(rows, labels, seed):
    size = min(max(len(rows), 1000), 10_000)
    picks = np.random.default_rng(seed).choice(len(rows), size, replace=size > len(rows))
    train, test, _, truth = train_test_split(
        rows[picks], labels[picks], test_size=0.3, stratify=labels[picks], random_state=seed
    )
    scaler = MinMaxScaler().fit(train)
    train, test = scaler.transform(train), scaler.transform(test)
    ensemble, _ = fit_ensemble(train, np.ones(len(train)), SPECS, seed)
    scores = {name: member.detector.score(test) for name, member in ensemble.members.items()}
    scores["together"] = ensemble.combined(ensemble.surprises(test))
    return {name: 100 * roc_auc_score(truth, score) for name, score in scores.items()}


def main(folder):
    results = {}
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as table:
            results[path.stem] = pd.DataFrame([aucs(table["X"], table["y"], seed) for seed in SEEDS]).mean()
    figures = pd.DataFrame(results).T
    figures.loc["mean"] = figures.mean()
    print(figures.round(1).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(parser.parse_args().folder)
