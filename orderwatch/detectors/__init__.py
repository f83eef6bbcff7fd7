"""Anomaly detectors. Each has `fit` and `score`, and a higher score always means stranger."""

from orderwatch.detectors.base import Detector
from orderwatch.detectors.checks import check_detector

__all__ = ["Detector", "check_detector"]
