import numpy as np
import pytest
from pyod.models.ecod import ECOD
from sklearn import ensemble, neighbors

from orderwatch.detectors import check_detector
from orderwatch.detectors.registry import DetectorSpec, build_detector
from orderwatch.errors import DetectorError
from orderwatch.scoring.model import DEFAULT_DETECTORS

ROWS = np.random.default_rng(0).normal(size=(600, 6))
NEW = 2 * np.random.default_rng(1).normal(size=(200, 6))


class Distance:
    def fit(self, rows):
        self.centre = rows.mean(axis=0)

    def score(self, rows):
        return np.linalg.norm(rows - self.centre, axis=1)


class Rescaled(Distance):
    def score(self, rows):
        return super().score(rows) / super().score(rows).max()


class Backwards(Distance):
    def score(self, rows):
        return -super().score(rows)


class Unseeded(Distance):
    def fit(self, rows):
        self.centre = np.random.default_rng().normal(size=rows.shape[1])


class Unguarded(Distance):
    def fit(self, rows):
        self.centre, self.spread = rows.mean(axis=0), rows.std(axis=0)

    def score(self, rows):
        with np.errstate(all="ignore"):
            return np.abs((rows - self.centre) / self.spread).max(axis=1)


def fitted(use, rows, **parameters):
    detector = build_detector(DetectorSpec(use, parameters=parameters))
    detector.fit(rows)
    return detector


@pytest.mark.parametrize(
    "use",
    [
        *DEFAULT_DETECTORS,
        "tests.test_detectors:Distance",
        "sklearn.mixture:GaussianMixture",
        "sklearn.neighbors:LocalOutlierFactor",
        "pyod.models.knn:KNN",
    ],
)
def test_built_in_and_added_detectors_keep_the_contract(use):
    check_detector(lambda: build_detector(DetectorSpec(use)))
    detector = fitted(use, ROWS)
    assert np.median(detector.score(10 * NEW)) > np.median(detector.score(ROWS))


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (Rescaled, "depends on the other rows"),
        (ECOD, "depends on the other rows"),
        (Backwards, "must score higher"),
        (Unseeded, "two fits"),
        (Unguarded, "NaN or infinity"),
        (object, "needs the methods fit"),
    ],
)
def test_the_checks_name_the_broken_rule(make, rule):
    with pytest.raises(DetectorError, match=rule):
        check_detector(make)


@pytest.mark.parametrize("use", DEFAULT_DETECTORS)
@pytest.mark.parametrize("flaw", ["constant", "mad of zero", "repeats", "gaps"])
def test_awkward_training_rows_leave_a_far_row_the_strangest(use, flaw):
    rows = ROWS.copy()
    where, value = {
        "constant": (np.s_[:, 0], 3.0),
        "mad of zero": (np.s_[:550, 0], 0.0),
        "repeats": (np.s_[:300], 0.1),
        "gaps": (np.s_[::3, :2], np.nan),
    }[flaw]
    rows[where] = value
    scores = fitted(use, rows).score(np.vstack([rows[-100:], rows[:20], [50, -40, 30, 0, 60, -50]]))
    assert np.isfinite(scores).all()
    assert scores.argmax() == len(scores) - 1


@pytest.mark.parametrize("use", DEFAULT_DETECTORS)
def test_a_shop_of_identical_rows_and_infinite_values_get_finite_scores(use):
    scores = fitted(use, np.ones((60, 3))).score(np.array([[1, 1, 1], [np.inf, np.nan, -1e300]]))
    assert np.isfinite(scores).all()
    assert scores[1] >= scores[0]


def test_the_forest_gives_scikit_learns_scores():
    reference = ensemble.IsolationForest(random_state=0).fit(ROWS)
    np.testing.assert_allclose(fitted("isolation_forest", ROWS).score(NEW), -reference.score_samples(NEW))


def test_lof_gives_scikit_learns_scores():
    reference = neighbors.LocalOutlierFactor(novelty=True).fit(ROWS)
    np.testing.assert_allclose(fitted("lof", ROWS).score(NEW), -reference.score_samples(NEW), rtol=1e-5)


def test_outliers_in_training_mask_the_z_score_but_not_the_robust_one():
    rows, odd = np.vstack([ROWS, np.full((30, 6), 1000)]), np.full((1, 6), 20.0)
    assert fitted("zscore", rows).score(odd) < 1 < 10 < fitted("mad", rows).score(odd)


def test_pca_sees_a_row_that_is_odd_only_in_combination():
    together = ROWS[:, :1] + 0.05 * ROWS[:, 1:3]
    along, across = fitted("pca", together).score(np.array([[2.0, 2.0], [1.0, -1.0]]))
    assert across > 10 * along


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        (DetectorSpec("zscores"), "Did you mean 'zscore'"),
        (DetectorSpec("lof", parameters={"neighbors": 5}), "Did you mean 'neighbours'"),
        (DetectorSpec("pca", parameters={"variance": 2}), "at most 1"),
        (DetectorSpec("nowhere:Thing"), "cannot load nowhere:Thing"),
    ],
)
def test_a_wrong_detector_or_parameter_says_how_to_fix_it(spec, complaint):
    with pytest.raises(DetectorError, match=complaint):
        build_detector(spec)
