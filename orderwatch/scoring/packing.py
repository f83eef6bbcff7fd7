"""A model as data: JSON and plain arrays, never pickles."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orderwatch.arrays import Arrays
from orderwatch.detectors.base import Detector, Saveable
from orderwatch.detectors.checks import checked_scores, same_scores
from orderwatch.detectors.registry import DetectorSpec, build_detector
from orderwatch.errors import DetectorError
from orderwatch.scoring.ensemble import Ensemble, Member, describe, fitted_detector, needs_training_rows
from orderwatch.scoring.features import Feature, Features
from orderwatch.scoring.lookup import Lookup
from orderwatch.scoring.model import Model
from orderwatch.scoring.tails import Tail

# Raise this when a signal's meaning or the layout below changes. Stored models are then refitted.
FORMAT = 1

_PLAIN = ("timezone", "roles", "line", "orders", "first_at", "last_at", "usual_totals")


def pack_model(model: Model) -> tuple[dict[str, Any], bytes]:
    """Return what JSON can hold, and the rest as an `.npz` archive."""
    ensemble = model.ensemble
    arrays: Arrays = {"training": ensemble.training if needs_training_rows(ensemble) else ensemble.check_rows}
    for at, table in enumerate(model.features.norms.values()):
        arrays |= {f"norm {at} keys": table.keys, f"norm {at} values": table.values}
    members = {}
    for at, (name, member) in enumerate(ensemble.members.items()):
        members[name] = {"weight": member.weight, "tail": _pack_tail(member.tail)}
        arrays[f"check {at}"] = checked_scores(member.detector, ensemble.check_rows)
        if isinstance(member.detector, Saveable):
            arrays |= {f"detector {at} {key}": array for key, array in member.detector.to_arrays().items()}
    summary = {name: getattr(model, name) for name in _PLAIN} | {
        "format": FORMAT,
        "seed": ensemble.seed,
        "norms": list(model.features.norms),
        "features": [[each.code, each.subject, _pack_tail(each.tail)] for each in model.features.each],
        "detectors": members,
        "broken": ensemble.broken,
        "tail": _pack_tail(model.tail),
    }
    return summary, _archived(arrays)


def unpack_model(summary: Mapping[str, Any], archive: bytes, specs: Mapping[str, DetectorSpec]) -> Model:
    """Rebuild a model. Which code to run comes from `specs`, never from the stored data.

    Raises DetectorError if a detector no longer gives the scores it was stored with.
    """
    if summary["format"] != FORMAT:
        raise DetectorError("it was fitted by an earlier release")
    if missing := summary["detectors"].keys() - specs.keys():
        raise DetectorError(f"its detector {min(missing)} is not switched on")
    arrays = _opened(archive)
    norms = {
        name: Lookup(arrays[f"norm {at} keys"], arrays[f"norm {at} values"])
        for at, name in enumerate(summary["norms"])
    }
    each = [Feature(code, subject, _unpack_tail(tail)) for code, subject, tail in summary["features"]]
    ensemble = Ensemble({}, arrays["training"], summary["seed"], dict(summary["broken"]))
    for at, (name, member) in enumerate(summary["detectors"].items()):
        try:
            detector = _restored(specs[name], ensemble, arrays, at)
        except Exception as error:  # A plugin can raise anything.
            raise DetectorError(f"{name} cannot be restored: {describe(error)}") from error
        ensemble.members[name] = Member(detector, _unpack_tail(member["tail"]), member["weight"])
    plain = {name: summary[name] for name in _PLAIN}
    return Model(
        features=Features(norms, each), ensemble=ensemble, tail=_unpack_tail(summary["tail"]), **plain
    )


def without_keys(archive: bytes, keys: Sequence[int]) -> bytes | None:
    """Return a model's arrays with no norm for any of some identities, or None if they have none anyway."""
    arrays, changed = _opened(archive), Arrays()
    for name in (name for name in arrays if name.startswith("norm ") and name.endswith(" keys")):
        values = name.replace("keys", "values")
        if not (kept := ~np.isin(arrays[name], keys)).all():
            changed |= {name: arrays[name][kept], values: arrays[values][:, kept]}
    return _archived(arrays | changed) if changed else None


def _archived(arrays: Arrays) -> bytes:
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **arrays)
    return archive.getvalue()


def _opened(archive: bytes) -> Arrays:
    with np.load(io.BytesIO(archive), allow_pickle=False) as stored:
        return dict(stored)


def _restored(spec: DetectorSpec, ensemble: Ensemble, arrays: Arrays, at: int) -> Detector:
    detector, prefix = build_detector(spec, ensemble.seed), f"detector {at} "
    if isinstance(detector, Saveable):
        detector.from_arrays({k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)})
    else:
        detector = fitted_detector(spec, ensemble.training, ensemble.seed)
    if not same_scores(checked_scores(detector, ensemble.check_rows), arrays[f"check {at}"]):
        raise DetectorError("its scores have changed")
    return detector


def _pack_tail(tail: Tail) -> list[Any]:
    return [tail.knots.tolist(), tail.levels.tolist(), tail.scale]


def _unpack_tail(packed: list[Any]) -> Tail:
    return Tail(np.array(packed[0]), np.array(packed[1]), packed[2])
