"""Themes in free text: TF-IDF and k-means, named by their top words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse.csgraph import connected_components
lazy from sklearn.cluster import KMeans
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.metrics import silhouette_score
lazy from sklearn.metrics.pairwise import cosine_similarity

LEAST_NOTES = 30

# A word in fewer notes than this is no theme, and may be somebody's name.
_LEAST_USES = 4
_MOST_THEMES, _WORDS_NAMED = 8, 3
_LEAST_SILHOUETTE, _SAME_THEME = 0.05, 0.6


class Theme(NamedTuple):
    """Its top words, and the positions of its notes, the most typical first."""

    words: list[str]
    notes: list[int]


def find_themes(notes: Sequence[str]) -> list[Theme]:
    """Return the themes, the largest first. Notes that use none of a theme's words are in none."""
    if len(notes) < LEAST_NOTES:
        return []
    vectorizer = TfidfVectorizer(
        token_pattern=r"(?<![\w@.])[^\W\d_]{3,}(?![\w@]|\.\w)",
        stop_words="english",
        min_df=_LEAST_USES,
        max_df=0.7,
        max_features=500,
    )
    try:
        weights = vectorizer.fit_transform(notes).toarray()
    except ValueError:  # No word is left.
        return []
    worded = np.flatnonzero(weights.any(axis=1))
    points = weights[worded]
    most = min(_MOST_THEMES, len(np.unique(points, axis=0)), len(points) // _LEAST_USES)
    fits = [KMeans(count, n_init=3, random_state=0).fit(points) for count in range(2, most + 1)]
    scores = [silhouette_score(points, fit.labels_) for fit in fits]
    if max(scores, default=0) < _LEAST_SILHOUETTE:
        return []
    best = fits[np.argmax(scores)]
    # More clusters nearly always score a little higher, by splitting a theme by its wording.
    count, joined = connected_components(cosine_similarity(best.cluster_centers_) >= _SAME_THEME)
    labels, themes = joined[best.labels_], []
    for label in range(count):
        centre = points[labels == label].mean(axis=0)
        top = [
            at for at in np.argsort(-centre, kind="stable")[:_WORDS_NAMED] if centre[at] >= centre.max() / 3
        ]
        own = np.flatnonzero((labels == label) & points[:, top].any(axis=1))
        typical = own[np.argsort(-points[own] @ centre, kind="stable")]
        themes.append(Theme(vectorizer.get_feature_names_out()[top].tolist(), worded[typical].tolist()))
    return sorted((each for each in themes if len(each.notes) >= _LEAST_USES), key=lambda e: -len(e.notes))
