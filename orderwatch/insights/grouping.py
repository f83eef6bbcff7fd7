"""Find the groups in a cloud of points, and say so when there are none worth the name."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
lazy from sklearn.cluster import AgglomerativeClustering, KMeans
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_score
lazy from sklearn.mixture import GaussianMixture

from orderwatch.arrays import Floats, Ints
from orderwatch.fields import SegmentMethod

# The mean adjusted Rand index, against refits on resampled points, from which a grouping is stable.
STABLE = 0.8

_MOST_GROUPS, _MOST_BANDS = 8, 5
_RESAMPLES = 10
_FIT_POINTS, _WARD_POINTS, _SILHOUETTE_POINTS = 10_000, 1500, 1500
# Cutting up one smooth cloud is stable too, and has a fair silhouette. Real groups beat that by this much.
_DISTINCT, _PROMISING = 0.2, 0.12
# Counts take few values, and a mixture would otherwise shrink a group onto each of them.
_LEAST_VARIANCE = 0.25


class Groups(NamedTuple):
    """Gaussians, each with a centre, the Cholesky factor of its precision, and a log weight."""

    centres: Floats
    shapes: Floats
    weights: Floats

    def memberships(self, points: Floats) -> Floats:
        """Return an array of shape (points, groups), whose rows add up to 1."""
        fits = [
            weight + np.linalg.slogdet(shape)[1] - (((points - centre) @ shape) ** 2).sum(axis=1) / 2
            for centre, shape, weight in zip(*self, strict=True)
        ]
        return softmax(np.column_stack(fits), axis=1)

    def labels(self, points: Floats) -> Ints:
        """Return each point's likeliest group."""
        return self.memberships(points).argmax(axis=1)


class Grouping(NamedTuple):
    """`lead` is how far its silhouette is above that of one Gaussian cloud, cut into as many parts."""

    groups: Groups
    silhouette: float
    lead: float
    stability: float
    bic: float

    @property
    def is_distinct(self) -> bool:
        """Whether there are gaps between its groups."""
        return self.lead >= _DISTINCT


def best_grouping(points: Floats, method: SegmentMethod, *, or_bands: bool) -> Grouping | None:
    """Return the best stable grouping with gaps in it. Failing that, `or_bands` takes one without."""
    random = np.random.default_rng(0)
    points = points[random.permutation(len(points))[:_FIT_POINTS]]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Stability judges that.
        tried = [each for each in _groupings(points, method, random) if each.stability >= STABLE]
    if distinct := [each for each in tried if each.lead >= (_PROMISING if or_bands else _DISTINCT)]:
        return max(distinct, key=lambda each: -each.bic if method == "mixture" else each.lead)
    bands = [each for each in tried if len(each.groups.centres) <= _MOST_BANDS and or_bands]
    # Without a BIC to go by, the finest says most.
    return min(reversed(bands), key=lambda each: each.bic, default=None)


def _groupings(points: Floats, method: SegmentMethod, random: np.random.Generator) -> list[Grouping]:
    shown = points[:_SILHOUETTE_POINTS]
    cloud = random.multivariate_normal(points.mean(axis=0), np.cov(points.T), len(shown))
    distances, cloud_distances = pairwise_distances(shown), pairwise_distances(cloud)
    resamples = [points[random.integers(len(points), size=len(points))] for _ in range(_RESAMPLES)]
    found = []
    for count in range(2, _MOST_GROUPS + 1):
        groups, bic = _fit(points, count, method, 0)
        labels, parts = groups.labels(points), _fit(cloud, count, "kmeans", 0)[0].labels(cloud)
        if min(len(set(labels[: len(shown)])), len(set(parts))) == count:
            silhouette = silhouette_score(distances, labels[: len(shown)], metric="precomputed")
            lead = silhouette - silhouette_score(cloud_distances, parts, metric="precomputed")
            again = (_fit(each, count, method, seed)[0] for seed, each in enumerate(resamples, 1))
            stability = np.mean([adjusted_rand_score(labels, each.labels(points)) for each in again])
            found.append(Grouping(groups, silhouette, lead, float(stability), bic))
    return found


def _fit(points: Floats, count: int, method: SegmentMethod, seed: int) -> tuple[Groups, float]:
    """Return the groups, and a mixture's BIC. The other methods give each point to the nearest centre."""
    if method == "mixture":
        mixture = GaussianMixture(count, reg_covar=_LEAST_VARIANCE, random_state=seed).fit(points)
        groups = Groups(mixture.means_, mixture.precisions_cholesky_, np.log(mixture.weights_))
        return groups, mixture.bic(points)
    means = KMeans(count, n_init=4, random_state=seed)
    if method == "ward":  # Its centres are then settled, so that each point is in the nearest one's group.
        labels = AgglomerativeClustering(count).fit_predict(points[:_WARD_POINTS])
        means.set_params(init=pd.DataFrame(points[:_WARD_POINTS]).groupby(labels).mean().to_numpy(), n_init=1)
    centres = means.fit(points).cluster_centers_
    return Groups(centres, np.tile(np.eye(points.shape[1]), (count, 1, 1)), np.zeros(count)), 0.0
