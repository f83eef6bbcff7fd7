"""A map of orders: their signals' strengths, brought down to two dimensions."""

from typing import Any, Literal

import numpy as np
lazy from sklearn.decomposition import PCA
lazy from sklearn.manifold import TSNE, trustworthiness

from orderwatch.arrays import Floats
from orderwatch.scoring.profiles import FAMILIES
from orderwatch.scoring.reasons import TOPICS

Method = Literal["pca", "tsne"]

LEAST_ORDERS = 50

_NAMES = TOPICS | {"absence": "Long absence", "rarity": "Rare value", "hour": "Odd hour"}
_LEAST_LOADING = 0.35
_NEIGHBOURS = 10


def project(strengths: Floats, method: Method) -> dict[str, Any] | None:
    """Return `places` from 0 to 1, with PCA's `axes` or t-SNE's `trustworthiness`. None if too alike."""
    if len(strengths) < LEAST_ORDERS or (strengths.std(axis=0) > 1e-6).sum() < 2:
        return None
    if method == "tsne":
        places = TSNE(max_iter=500, random_state=0).fit_transform(strengths)
        facts: dict[str, Any] = {
            "trustworthiness": float(trustworthiness(strengths, places, n_neighbors=_NEIGHBOURS))
        }
    else:
        pca = PCA(2).fit(strengths)
        places = pca.transform(strengths)
        shares = pca.explained_variance_ratio_.tolist()
        facts = {"axes": [_axis(*each) for each in zip(pca.components_, shares, strict=True)]}
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    return facts | {"places": places.astype(np.float64).round(3).tolist()}


def _axis(loadings: Floats, variance: float) -> dict[str, Any]:
    """Name each end by what loads on it. The strongest loading is always positive."""
    ranked = np.argsort(-np.abs(loadings))[:3]
    named = [at for at in ranked if abs(loadings[at]) >= _LEAST_LOADING or at == ranked[0]]
    return {
        "high": [_NAMES[FAMILIES[at]] for at in named if loadings[at] > 0],
        "low": [_NAMES[FAMILIES[at]] for at in named if loadings[at] < 0],
        "variance": variance,
    }
