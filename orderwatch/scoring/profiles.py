"""An order's profile: the few numbers about its signals that are kept with it, for verdicts to teach on."""

from collections.abc import Sequence

import numpy as np

from orderwatch.arrays import Floats, Ints
from orderwatch.scoring.features import Features
from orderwatch.scoring.signals.base import Measure
from orderwatch.scoring.timeline import Timeline

FAMILIES = (
    "total", "small total", "sums", "quantity", "price", "rush", "duplicate", "absence", "account", "details",
    "pace", "sharing", "cards", "declines", "coupon", "rarity", "hour", "countries", "numbers",
)  # fmt: skip
# A strength says how rare a gap is, and these say how wide: the logged ratio of actual to usual.
_GAPS = {
    "spend_high": "spend gap",
    "quantity_high": "quantity gap",
    "price_low": "price gap",
    "price_high": "price gap",
}
# Two profiles are alike if they are nearer than this share of one's distance from an ordinary order.
_ALIKE_WITHIN = 0.7
# Databases hold profiles in this layout, so a new column goes at the end.
COLUMNS = (*FAMILIES, "spend gap", "quantity gap", "price gap", "odd line")
STRENGTHS, PRICE_GAP, ODD_LINE = slice(len(FAMILIES)), COLUMNS.index("price gap"), COLUMNS.index("odd line")


def observe(features: Features, timeline: Timeline, rows: Ints) -> tuple[Floats, Floats]:
    """Return the detectors' matrix for some rows, and their profiles.

    The `odd line` is the number, from 1, of the line whose price is furthest off, or 0.
    """
    profiles, worst_price = np.zeros((len(rows), len(COLUMNS)), np.float16), np.zeros(len(rows))

    def noted(code: str, measure: Measure) -> Floats:
        if code not in _GAPS:
            return measure.values
        gap = np.nan_to_num(np.log((measure.facts["actual"] / measure.facts["usual"]).clip(1e-3, 1e9)))
        column, rows_of = COLUMNS.index(_GAPS[code]), np.ones(len(rows), bool)
        if code.startswith("price"):
            line = measure.facts["line"] - timeline.line_bounds[rows] + 1
            rows_of = (measure.values > worst_price) & (line <= 2048)  # As far as float16 counts exactly.
            profiles[rows_of, ODD_LINE], worst_price[rows_of] = line[rows_of], measure.values[rows_of]
        profiles[rows_of, column] = gap[rows_of]
        return measure.values

    matrix = features.gathered(
        (f, noted(f.code, measure)) for f, measure in features.measures(timeline, rows)
    )
    profiles[:, [FAMILIES.index(family) for family in features.families]] = matrix
    return matrix, profiles


def unpack_profiles(packed: Sequence[bytes]) -> Floats:
    """Return stored profiles as an array. Columns added since one was stored are 0 in it."""
    joined = b"".join(each.ljust(2 * len(COLUMNS), b"\0") for each in packed)
    return np.frombuffer(joined, "<f2").reshape(len(packed), len(COLUMNS))


def logged_strengths(packed: Sequence[bytes]) -> Floats:
    """Return stored profiles as points, with a column for each family, that are near when alike."""
    return np.log1p(unpack_profiles(packed)[:, STRENGTHS].astype(np.float64))


def nearest_profiles(packed: bytes, others: Sequence[bytes]) -> list[int]:
    """Return the positions of the profiles that are odd in much the same ways as one, nearest first."""
    own, *rest = logged_strengths([packed, *others])
    distances = np.linalg.norm(np.reshape(rest, (len(others), len(own))) - own, axis=1)
    nearest = np.argsort(distances, kind="stable")
    return nearest[distances[nearest] < _ALIKE_WITHIN * np.linalg.norm(own)].tolist()
