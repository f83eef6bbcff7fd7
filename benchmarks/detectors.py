"""Rows a second for the five detectors, against scikit-learn with the same fitted models, and peer forests.

python -m benchmarks.detectors
"""

import timeit

import numpy as np
from coniferest.isoforest import IsolationForest as Coniferest
from pyod.models.iforest import IForest
from sklearn import decomposition, ensemble, neighbors, preprocessing

from orderwatch.detectors.forest import IsolationForest
from orderwatch.detectors.lof import LocalOutlierFactor
from orderwatch.detectors.pca import ReconstructionError
from orderwatch.detectors.zscore import RobustZScore, ZScore

RANDOM = np.random.default_rng(0)
MIXING = RANDOM.normal(size=(16, 16))
TRAINING, ROWS = (RANDOM.standard_t(5, (count, 16)) @ MIXING for count in (20_000, 200_000))


def ours(detector, rows=TRAINING):
    detector.fit(rows)
    return detector.score


def pairs():
    """scikit-learn is given every core, wherever it takes them."""
    standard = preprocessing.StandardScaler().fit(TRAINING)
    robust = preprocessing.RobustScaler().fit(TRAINING)
    robust.scale_ = 1.4826 * np.median(np.abs(TRAINING - robust.center_), axis=0)
    forest = ensemble.IsolationForest(random_state=0, n_jobs=-1).fit(TRAINING)
    lof = neighbors.LocalOutlierFactor(novelty=True, n_jobs=-1).fit(TRAINING[:4096])
    pca = decomposition.PCA().fit(standard.transform(TRAINING))
    kept = np.searchsorted(pca.explained_variance_ratio_.cumsum(), 0.6) + 1
    usual = np.sqrt(pca.explained_variance_[kept:] * (1 - 1 / len(TRAINING)) + 0.01)
    return {
        "z-score": (ours(ZScore()), lambda rows: np.linalg.norm(standard.transform(rows), axis=1)),
        "MAD": (ours(RobustZScore()), lambda rows: np.abs(robust.transform(rows)).max(axis=1)),
        "Forest": (ours(IsolationForest()), lambda rows: -forest.score_samples(rows)),
        "LOF": (ours(LocalOutlierFactor(sample=4096), TRAINING[:4096]), lambda r: -lof.score_samples(r)),
        "PCA": (
            ours(ReconstructionError()),
            lambda rows: np.linalg.norm(pca.transform(standard.transform(rows))[:, kept:] / usual, axis=1),
        ),
    }


def seconds(score):
    return min(timeit.repeat(lambda: score(ROWS), number=1, repeat=3))


def main():
    times = {}
    for name, (own, theirs) in pairs().items():
        times[name] = mine, others = seconds(own), seconds(theirs)
        gap = np.abs(own(ROWS[:20_000]) / theirs(ROWS[:20_000]) - 1)
        rates = f"{len(ROWS) / mine:,.0f} against {len(ROWS) / others:,.0f}"
        print(f"{name}: {rates}, {others / mine:.1f} times; {(gap > 1e-6).sum()} of {len(gap):,} differ")
    mine, others = np.sum(list(times.values()), axis=0)
    print(f"All five: {len(ROWS) / mine:,.0f} against {len(ROWS) / others:,.0f}, {others / mine:.1f} times")
    for name, score in {
        "coniferest": Coniferest(n_trees=100, n_jobs=-1, random_seed=0).fit(TRAINING).score_samples,
        "PyOD": IForest(random_state=0, n_jobs=-1).fit(TRAINING).decision_function,
    }.items():
        taken = seconds(score)
        print(f"{name}'s forest: {len(ROWS) / taken:,.0f}; ours is {taken / times['Forest'][0]:.1f} times")


if __name__ == "__main__":
    main()
