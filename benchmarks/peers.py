"""PyOD, coniferest and two plain methods, put through the backtest's rounds."""

from itertools import pairwise

import numpy as np
import pandas as pd
from coniferest.label import Label
from coniferest.pineforest import PineForest
from pyod.models.ecod import ECOD
from pyod.models.hbos import HBOS
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from orderwatch.monitor.backtest import round_edges, top_of_round
from orderwatch.monitor.recipe import decide_roles
from orderwatch.scoring.features import learn_features
from orderwatch.scoring.profiles import observe
from orderwatch.scoring.timeline import Timeline

TRAINING_ROWS = 20_000
REFIT_ROUNDS = 10
MOST_CATEGORIES = 20


class Reconstruction:
    def __init__(self, variance):
        self.variance = variance

    def fit(self, rows):
        self.pca = PCA(self.variance, random_state=0).fit(rows)
        return self

    def decision_function(self, rows):
        return ((rows - self.pca.inverse_transform(self.pca.transform(rows))) ** 2).sum(axis=1)


class LargestZ:
    def fit(self, rows):
        self.scaler = StandardScaler().fit(rows)
        return self

    def decision_function(self, rows):
        return np.abs(self.scaler.transform(rows)).max(axis=1)


PEERS = {
    "PyOD IForest": lambda: IForest(random_state=0),
    "PyOD ECOD": ECOD,
    "PyOD HBOS": HBOS,
    "PyOD KNN": KNN,
    "PyOD LOF": LOF,
    "PCA error, 50% kept": lambda: Reconstruction(0.5),
    "PCA error, 90% kept": lambda: Reconstruction(0.9),
    "z-score": LargestZ,
}


def notebook_inputs(path, orders):
    """Return what a notebook gives a detector: logged and scaled numbers, one-hot categories and the hour."""
    table = pd.read_csv(path, dtype={"order_id": str}).set_index("order_id").loc[orders.orders["order_id"]]
    hour = pd.to_datetime(table["placed_at"]).dt.hour
    table = table.drop(columns=["label", *table.filter(regex="_id$|_at$|^postcode$")])
    numbers = table.select_dtypes("number")
    numbers = (np.sign(numbers) * np.log1p(numbers.abs())).assign(hour=hour)
    categories = table.drop(columns=numbers.columns, errors="ignore")
    dummies = [
        pd.get_dummies(column) for _, column in categories.items() if column.nunique() <= MOST_CATEGORIES
    ]
    numbers = numbers.fillna(numbers.iloc[: round_edges(len(orders))[0]].median())

    def known_before(end):
        scaled = StandardScaler().fit(numbers.iloc[:end]).transform(numbers)
        return np.column_stack([scaled, *dummies]).astype(np.float64)

    return known_before


def orderwatch_inputs(orders):
    """Return the calibrated signals that Orderwatch's own detectors see."""

    def known_before(end):
        training = orders.take(np.arange(end))
        roles = decide_roles(training, {})
        features, _, _ = learn_features(Timeline(training, roles, "UTC"), sample(end))
        return observe(features, Timeline(orders, roles, "UTC"), np.arange(len(orders)))[0]

    return known_before


def sample(end):
    return np.sort(np.random.default_rng(0).permutation(end)[:TRAINING_ROWS])


def found_by_peers(known_before, bad, budget):
    """Return how many bad orders each peer's reviews find."""
    found = dict.fromkeys([*PEERS, "coniferest PineForest, with verdicts"], 0)
    judged = np.zeros(0, np.int64)
    for turn, (start, end) in enumerate(pairwise(round_edges(len(bad)))):
        if turn % REFIT_ROUNDS == 0:
            matrix = known_before(start)
            fitted = {name: make().fit(matrix[sample(start)]) for name, make in PEERS.items()}
        for name, peer in fitted.items():
            found[name] += bad[start:end][
                top_of_round(peer.decision_function(matrix[start:end]), budget)
            ].sum()
        labels = np.where(bad[judged], Label.ANOMALY, Label.REGULAR)
        known = (matrix[judged], labels) if len(judged) else (None, None)
        forest = PineForest(random_seed=0, n_jobs=1).fit_known(matrix[sample(start)], *known)
        reviewed = start + np.flatnonzero(top_of_round(-forest.score_samples(matrix[start:end]), budget))
        found["coniferest PineForest, with verdicts"] += bad[reviewed].sum()
        judged = np.append(judged, reviewed)
    return found
