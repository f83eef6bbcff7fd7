"""Patterns: the flags that were driven by much the same things, found with HDBSCAN."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
lazy from sklearn.cluster import HDBSCAN, AgglomerativeClustering
lazy from sklearn.feature_extraction import DictVectorizer
lazy from sklearn.metrics import pairwise_distances_argmin_min
lazy from sklearn.neighbors import NearestNeighbors
lazy from sklearn.preprocessing import normalize

from orderwatch.arrays import Floats, Ints

LEAST_FLAGS = 3

_MOST_FITTED = 2000
_RANK_WEIGHTS = (1.0, 0.5, 0.3)
# Flags are unit vectors, so two with nothing in common are 1.41 apart.
_SAME_WITHIN, _FOREIGN_FROM = 0.3, 0.75


def find_patterns(titles: Sequence[Sequence[str]], strengths: Floats, incidents: Ints) -> list[str | None]:
    """Return each flag's pattern by name, or None if it fits none.

    A flag has the `titles` of its reasons, and the `strengths` of its signals. Those of one incident
    share a number in `incidents`, and are one story, whichever reason each of them leads with.
    """
    if len(titles) < LEAST_FLAGS:
        return [None] * len(titles)
    vectorizer = DictVectorizer(sparse=False)
    reasons = vectorizer.fit_transform(
        [dict(reversed(list(zip(its, _RANK_WEIGHTS, strict=False)))) for its in titles]
    )
    drivers = np.hstack([normalize(reasons), normalize(strengths**2)])
    points = normalize(pd.DataFrame(drivers).groupby(incidents).transform("mean").to_numpy())
    labels = _clusters(points)
    names = {label: _name(list(compress(titles, labels == label))) for label in set(labels) - {-1}}
    return [names.get(label) for label in labels]


def _clusters(points: Floats) -> Ints:
    """HDBSCAN takes in strays that are merely nearest to a cluster, so they are put out again."""
    fitted = points[np.random.default_rng(0).permutation(len(points))[:_MOST_FITTED]]
    least = max(LEAST_FLAGS, len(fitted) // 100)
    # It never returns one cluster of everything, so it is given a second, far away.
    padded = np.vstack([fitted, np.full((least, points.shape[1]), 10.0)])
    labels = HDBSCAN(least, min_samples=2, copy=True).fit_predict(padded)[: len(fitted)]
    labels = _with_near_ones_joined(fitted, labels)
    nearest = NearestNeighbors(n_neighbors=1).fit(fitted).kneighbors(points, return_distance=False)
    labels = labels[nearest[:, 0]]
    centres = pd.DataFrame(points).groupby(labels).transform("median").to_numpy()
    labels = np.where(np.linalg.norm(points - centres, axis=1) < _FOREIGN_FROM, labels, -1)
    return np.where(np.bincount(labels + 1)[labels + 1] >= LEAST_FLAGS, labels, -1)


def _with_near_ones_joined(points: Floats, labels: Ints) -> Ints:
    """Join clusters, and the strays beside them, that differ too little for a reviewer to care.

    HDBSCAN's own `cluster_selection_epsilon` raises a TypeError with scikit-learn 1.10 and NumPy 2.5.
    """
    if labels.max() < 0:
        return labels
    labels = np.where(labels >= 0, np.searchsorted(np.unique(labels[labels >= 0]), labels), -1)
    centres = pd.DataFrame(points[labels >= 0]).groupby(labels[labels >= 0]).mean().to_numpy()
    joined = AgglomerativeClustering(None, linkage="average", distance_threshold=_SAME_WITHIN)
    groups = joined.fit_predict(centres) if len(centres) > 1 else np.zeros(1, np.int64)
    nearest, distances = pairwise_distances_argmin_min(points, centres)
    return np.where(labels >= 0, groups[labels], np.where(distances < _SAME_WITHIN, groups[nearest], -1))


def _name(titles: Sequence[Sequence[str]]) -> str:
    """The commonest leading reason, with one more if most have that too. Clusters of one name are one."""
    ((lead, _),) = Counter(its[0] for its in titles).most_common(1)
    others = Counter(title for its in titles for title in dict.fromkeys(its) if title != lead)
    also = [title for title, count in others.most_common(1) if count > 0.6 * len(titles)]
    return ", ".join([lead, *(title[:1].lower() + title[1:] for title in also)])
