"""Find the groups in a cloud of points, and say so when there are none worth the name."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.special import softmax
lazy from sklearn.cluster import AgglomerativeClustering, KMeans
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.metrics import adjusted_rand_score, pairwise_distances, silhouette_samples, silhouette_score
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
# A small group stands apart if it has this mean silhouette, over this many points.
_APART, _LEAST_APART = 0.5, 5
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
    trial = _Trial(points, method)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Stability judges that.
        tried = list(filter(None, map(trial.stable_grouping, range(2, _MOST_GROUPS + 1))))
        if distinct := [each for each in tried if each.lead >= (_PROMISING if or_bands else _DISTINCT)]:
            return max(distinct, key=lambda each: -each.bic if method == "mixture" else each.lead)
        bands = [each for each in tried if len(each.groups.centres) <= _MOST_BANDS and or_bands]
        # Without a BIC to go by, the finest says most.
        best = min(reversed(bands), key=lambda each: each.bic, default=None)
        if not best or method == "mixture":
            return best
        return trial.stable_grouping(len(best.groups.centres), and_far_group=True) or best


class _Trial:
    """A sample of the points, resamples of that, and a Gaussian cloud of the same shape."""

    def __init__(self, points: Floats, method: SegmentMethod) -> None:
        random = np.random.default_rng(0)
        self._method, self._points = method, points[random.permutation(len(points))[:_FIT_POINTS]]
        self._resamples = [random.choice(self._points, len(self._points)) for _ in range(_RESAMPLES)]
        shown = self._points[:_SILHOUETTE_POINTS]
        self._cloud = random.multivariate_normal(points.mean(axis=0), np.cov(points.T), len(shown))
        self._distances, self._cloud_distances = pairwise_distances(shown), pairwise_distances(self._cloud)

    def stable_grouping(self, count: int, and_far_group: bool = False) -> Grouping | None:
        """Return the grouping into `count` parts, and perhaps one more that stands apart, if it is stable."""

        def fit(points: Floats, seed: int) -> tuple[Groups, float]:
            groups, bic = _fit(points, count, self._method, seed)
            return _with_far_group(points, groups) if and_far_group else groups, bic

        groups, bic = fit(self._points, 0)
        labels, size = groups.labels(self._points), len(groups.centres)
        shown, parts = labels[: len(self._cloud)], _fit(self._cloud, size, "kmeans", 0)[0].labels(self._cloud)
        if min(len(set(shown)), len(set(parts))) < size:
            return None
        silhouettes = silhouette_samples(self._distances, shown, metric="precomputed")
        apart = silhouettes[shown == count]
        if and_far_group and (len(apart) < _LEAST_APART or apart.mean() < _APART):
            return None
        again = (fit(each, seed)[0].labels(self._points) for seed, each in enumerate(self._resamples, 1))
        stability = float(np.mean([adjusted_rand_score(labels, each) for each in again]))
        silhouette = float(silhouettes.mean())
        lead = silhouette - silhouette_score(self._cloud_distances, parts, metric="precomputed")
        return Grouping(groups, silhouette, lead, stability, bic) if stability >= STABLE else None


def _with_far_group(points: Floats, groups: Groups) -> Groups:
    """k-means passes over a small group however far off it is, such as a shop's few trade buyers."""
    distances = np.linalg.norm(points - groups.centres[groups.labels(points)], axis=1)
    start = np.vstack([groups.centres, np.median(points[distances >= np.quantile(distances, 0.99)], axis=0)])
    return _around(KMeans(len(start), init=start, n_init=1).fit(points).cluster_centers_)


def _around(centres: Floats) -> Groups:
    return Groups(centres, np.tile(np.eye(centres.shape[1]), (len(centres), 1, 1)), np.zeros(len(centres)))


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
    return _around(means.fit(points).cluster_centers_), 0.0
