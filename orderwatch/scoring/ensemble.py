"""Several detectors, each calibrated to surprise, as one weighted score."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from orderwatch.arrays import Floats
from orderwatch.detectors.base import Detector, Saveable
from orderwatch.detectors.checks import check_batch_independence, checked_scores
from orderwatch.detectors.registry import DetectorSpec, build_detector
from orderwatch.errors import DetectorError
from orderwatch.scoring.tails import Tail, fit_tail

_FIT_ROWS = 10_000
_CHECK_ROWS = 64


@dataclass(frozen=True)
class Member:
    """A fitted detector, with its calibration and weight."""

    detector: Detector
    tail: Tail
    weight: float


@dataclass
class Ensemble:
    """`broken` holds the reason for each detector that could not be fitted, restored or run."""

    members: dict[str, Member]
    training: Floats
    seed: int
    broken: dict[str, str] = field(default_factory=dict)

    def surprises(self, matrix: Floats) -> Floats:
        """Return an array of shape (rows, members), with NaN for a member that fails."""
        surprises = np.full((len(matrix), len(self.members)), np.nan)
        for at, (name, member) in enumerate(self.members.items()):
            try:
                surprises[:, at] = member.tail.surprise(checked_scores(member.detector, matrix))
            except Exception as error:  # A plugin can raise anything, and the others must carry on.
                self.broken[name] = describe(error)
        return surprises

    def try_again(self) -> None:
        """Forget the failures of members, which may have been passing ones."""
        self.broken = {name: why for name, why in self.broken.items() if name not in self.members}

    def combined(self, surprises: Floats) -> Floats:
        """Return the weighted mean over the members that worked."""
        working = ~np.isnan(surprises).any(axis=0)
        if not working.any():
            raise _none_works(self.broken)
        weights = np.array([member.weight for member in self.members.values()])[working]
        return (surprises[:, working] * weights).sum(axis=1) / weights.sum()

    @property
    def check_rows(self) -> Floats:
        """A few rows whose scores show whether a restored detector is still the same."""
        return self.training[:_CHECK_ROWS]


def fit_ensemble(
    matrix: Floats, ordinary: Floats, specs: Mapping[str, DetectorSpec], seed: int = 0
) -> tuple[Ensemble, Floats]:
    """Fit on the ordinary rows of a matrix, calibrate on all of them, and return their combined scores."""
    random = np.random.default_rng(seed)
    usable = random.permutation(np.flatnonzero(random.random(len(matrix)) < ordinary))
    ensemble = Ensemble({}, matrix[usable[:_FIT_ROWS]] if len(usable) > 1 else matrix[:_FIT_ROWS], seed)
    surprises = []
    for name, spec in specs.items():
        try:
            detector = fitted_detector(spec, ensemble.training, seed)
            check_batch_independence(detector, ensemble.check_rows)
            scores = checked_scores(detector, matrix)
        except Exception as error:  # As above.
            ensemble.broken[name] = describe(error)
            continue
        tail = fit_tail(scores, _unit(scores), ordinary)
        ensemble.members[name] = Member(detector, tail, spec.weight)
        surprises.append(tail.surprise(scores))
    if not surprises:
        raise _none_works(ensemble.broken)
    return ensemble, ensemble.combined(np.column_stack(surprises))


def fitted_detector(spec: DetectorSpec, training: Floats, seed: int) -> Detector:
    """Build a detector and fit it on a copy of the training rows."""
    detector = build_detector(spec, seed)
    detector.fit(training.copy())
    return detector


def needs_training_rows(ensemble: Ensemble) -> bool:
    """Tell whether some member can only be restored by fitting it again."""
    return not all(isinstance(member.detector, Saveable) for member in ensemble.members.values())


def describe(error: Exception) -> str:
    """Word why a detector failed."""
    return str(error) if isinstance(error, DetectorError) else f"{type(error).__name__}: {error}"


def _unit(scores: Floats) -> float:
    """A detector's scale is its own affair, so its least step comes from how its scores spread."""
    low, high = np.quantile(scores, [0.5, 0.99])
    return float(high - low) / 6 or 0.3


def _none_works(broken: Mapping[str, str]) -> DetectorError:
    causes = "; ".join(f"{name}: {why}" for name, why in broken.items())
    return DetectorError(f"no detector works ({causes}). Fix them, or switch another on under [detectors].")
