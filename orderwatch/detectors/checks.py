"""The detector contract, as checks that anyone can run on their own."""

from collections.abc import Callable

import numpy as np

from orderwatch.arrays import Floats
from orderwatch.detectors.base import Detector, Saveable
from orderwatch.detectors.registry import as_detector
from orderwatch.errors import DetectorError

Maker = Callable[[], Detector]


def check_detector(make: Callable[[], object]) -> None:
    """Raise DetectorError, naming the broken rule, unless the detectors from `make` keep the contract.

    >>> from orderwatch.detectors.zscore import ZScore
    >>> check_detector(ZScore)
    """
    for check in (_check_direction, _check_batches, _check_repeats, _check_awkward_data, _check_saving):
        check(lambda: as_detector(make()))


def checked_scores(detector: Detector, rows: Floats) -> Floats:
    """Score a copy of the rows, and insist on one finite number for each."""
    scores = np.asarray(detector.score(rows.copy()), np.float64)
    if scores.shape != (len(rows),):
        raise DetectorError(
            f"score must return one number for each row, not an array of shape {scores.shape}"
        )
    if not np.isfinite(scores).all():
        raise DetectorError("score returned NaN or infinity")
    return scores


def check_batch_independence(detector: Detector, rows: Floats) -> None:
    """Raise DetectorError if a fitted detector scores rows differently alone and together."""
    together = checked_scores(detector, rows)
    picks = np.unique([0, len(rows) // 2, together.argmin(), together.argmax()])
    alone = np.concatenate([checked_scores(detector, rows[[pick]]) for pick in picks])
    half = checked_scores(detector, rows[::-2])
    if not (same_scores(alone, together[picks]) and same_scores(half, together[::-2])):
        raise DetectorError(
            "its score for a row depends on the other rows in the batch; learn in fit, and in score "
            "use only what was learned"
        )


def same_scores(first: Floats, second: Floats) -> bool:
    """Tell whether two sets of scores differ by no more than rounding."""
    return bool(np.allclose(first, second, rtol=1e-5, atol=1e-6))


def _usual(count: int = 300, seed: int = 0) -> Floats:
    random = np.random.default_rng(seed)
    return random.normal(size=(count, 1)) + 0.5 * random.normal(size=(count, 5))


def _fitted(make: Maker, rows: Floats) -> Detector:
    detector = make()
    detector.fit(rows.copy())
    return detector


def _check_direction(make: Maker) -> None:
    detector, usual = _fitted(make, _usual()), _usual(seed=1)
    strange = usual[:20] + np.array([12.0, -9.0, 10.0, 0.0, 14.0])
    if np.median(checked_scores(detector, strange)) <= np.median(checked_scores(detector, usual)):
        raise DetectorError("far-off rows must score higher than usual ones")


def _check_batches(make: Maker) -> None:
    check_batch_independence(_fitted(make, _usual()), 3 * _usual(60, seed=1))


def _check_repeats(make: Maker) -> None:
    first, second = (checked_scores(_fitted(make, _usual()), _usual(seed=1)) for _ in range(2))
    if not same_scores(first, second):
        raise DetectorError("two fits on the same rows disagree; take a `seed` parameter and use it")


def _check_awkward_data(make: Maker) -> None:
    """A constant column, one whose MAD is 0 and repeated rows are all normal in a shop."""
    rows = _usual()
    rows[:, 0], rows[:250, 1], rows[:60] = 0.0, 0.0, 0.0
    checked_scores(_fitted(make, rows), np.vstack([rows[:80], _usual(20, seed=1)]))


def _check_saving(make: Maker) -> None:
    detector, restored = _fitted(make, _usual()), make()
    if not (isinstance(detector, Saveable) and isinstance(restored, Saveable)):
        return
    arrays = {name: np.asarray(array) for name, array in detector.to_arrays().items()}
    if any(array.dtype.hasobject for array in arrays.values()):
        raise DetectorError("to_arrays must return arrays of numbers, not of objects")
    restored.from_arrays(arrays)
    if not same_scores(checked_scores(detector, _usual(seed=1)), checked_scores(restored, _usual(seed=1))):
        raise DetectorError("it scores differently after to_arrays and from_arrays")
