"""Find a detector by name or by `module:Class`, and fit other libraries' estimators to the interface."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import numpy as np

from orderwatch.arrays import Floats
from orderwatch.detectors.base import Detector
from orderwatch.errors import DetectorError, suggestion

GROUP = "orderwatch.detectors"


@dataclass(frozen=True)
class DetectorSpec:
    """Which detector to use, with what parameters, and how much it counts."""

    use: str
    weight: float = 1.0
    parameters: Mapping[str, Any] = field(default_factory=dict)


class _Estimator:
    """A scikit-learn or PyOD estimator, with its scores turned so that higher is stranger."""

    def __init__(self, estimator: Any, method: str, sign: int) -> None:
        self._estimator, self._method, self._sign = estimator, method, sign

    def fit(self, rows: Floats) -> None:
        self._estimator.fit(rows)

    def score(self, rows: Floats) -> Floats:
        return self._sign * np.asarray(getattr(self._estimator, self._method)(rows), np.float64)


def build_detector(spec: DetectorSpec, seed: int = 0) -> Detector:
    """Return a new, unfitted detector. It is given the seed if it takes `seed` or `random_state`."""
    factory = _load(spec.use)
    accepted = inspect.signature(factory).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in spec.parameters.keys() - accepted.keys():
            raise DetectorError(f"{spec.use} has no parameter {name!r}. {suggestion(name, accepted)}")
    # scikit-learn's LOF scores new rows only with novelty=True.
    implied = {"seed": seed, "random_state": seed, "novelty": True}
    try:
        made = factory(**{**{k: v for k, v in implied.items() if k in accepted}, **spec.parameters})
    except (TypeError, ValueError) as error:
        raise DetectorError(f"{spec.use} refuses its parameters: {error}") from error
    return as_detector(made)


def as_detector(candidate: Any) -> Detector:
    """Return a detector as it is, or a scikit-learn or PyOD estimator wrapped as one."""
    if any(base.__module__.startswith("pyod.") for base in type(candidate).__mro__):
        return _Estimator(candidate, "decision_function", 1)
    if hasattr(candidate, "score_samples"):
        return _Estimator(candidate, "score_samples", -1)
    if isinstance(candidate, Detector):
        return candidate
    raise DetectorError(f"{type(candidate).__name__} needs the methods fit(rows) and score(rows).")


def _load(use: str) -> Any:
    point = EntryPoint(use, use, GROUP) if ":" in use else _installed().get(use)
    if point is None:
        raise DetectorError(
            f"there is no detector {use!r}. {suggestion(use, _installed())} "
            'For your own, write use = "module:Class".'
        )
    try:
        return point.load()
    except Exception as error:  # Importing someone else's module can raise anything.
        raise DetectorError(f"cannot load {use}: {type(error).__name__}: {error}") from error


@cache
def _installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=GROUP)}
