"""Isolation Forest (Liu, Ting and Zhou, 2008): strange rows are cut off by few random splits."""

from typing import Any

import numpy as np
lazy from sklearn import ensemble

from orderwatch.arrays import Arrays, Floats, Ints
from orderwatch.compiled import compiled
from orderwatch.detectors.base import ArrayDetector, require

_BLOCK, _TOP_NODES = 256, 32


class IsolationForest(ArrayDetector):
    """Grown by scikit-learn, then kept and scored as flat arrays. Scores run from 0 to 1."""

    def __init__(self, *, trees: int = 100, sample: int = 256, seed: int = 0) -> None:
        require(isinstance(trees, int) and 1 <= trees <= 5000, "trees must be a whole number from 1 to 5000")
        require(
            isinstance(sample, int) and 2 <= sample <= 4096, "sample must be a whole number from 2 to 4096"
        )
        self.trees = trees
        self.sample = sample
        self.seed = seed

    def _learn(self, rows: Floats) -> Arrays:
        sample = min(self.sample, len(rows))
        forest = ensemble.IsolationForest(n_estimators=self.trees, max_samples=sample, random_state=self.seed)
        trees = [estimator.tree_ for estimator in forest.fit(rows).estimators_]
        depth = max(tree.max_depth for tree in trees)
        features, thresholds, lengths = (
            np.stack(part) for part in zip(*(_padded(t, depth) for t in trees), strict=True)
        )
        usual = max(_average_path(np.array([sample]))[0], 1.0)
        return {"features": features, "thresholds": thresholds, "lengths": lengths / (usual * len(trees))}

    def _score(self, rows: Floats) -> Floats:
        learned = self.learned_
        return 2.0 ** -_walk(rows, learned["features"], learned["thresholds"], learned["lengths"])


def _padded(tree: Any, depth: int) -> tuple[Ints, Floats, Floats]:
    """Lay a tree out as a full heap, with node `i` above `2i` and `2i + 1` and early leaves repeated."""
    features, thresholds = np.zeros(2**depth, np.uint32), np.zeros(2**depth, np.float64)
    nodes, levels = np.zeros(1, np.int64), np.zeros(1)
    for level in range(depth):
        splits = tree.children_left[nodes] >= 0
        features[2**level : 2 ** (level + 1)] = np.where(splits, tree.feature[nodes], 0)
        thresholds[2**level : 2 ** (level + 1)] = tree.threshold[nodes]
        children = np.stack([tree.children_left[nodes], tree.children_right[nodes]], axis=1)
        nodes = np.where(splits[:, None], children, nodes[:, None]).ravel()
        levels = np.repeat(levels + splits, 2)
    # Rounded down, a float32 threshold splits float32 values exactly as the float64 one did.
    narrow = thresholds.astype(np.float32)
    narrow = np.where(narrow > thresholds, np.nextafter(narrow, np.float32(-np.inf)), narrow)
    return features, narrow, levels + _average_path(tree.n_node_samples[nodes])


def _average_path(sizes: Ints) -> Floats:
    """The depth at which a row would, on average, be cut off from a leaf of this size."""
    rest = np.maximum(sizes - 1.0, 1.0)
    return np.where(sizes > 2, 2 * (np.log(rest) + np.euler_gamma) - 2 * rest / (rest + 1), sizes - 1.0)


@compiled
def _walk(rows: Floats, features: Ints, thresholds: Floats, lengths: Floats) -> Floats:
    """Walk a block of rows down each tree in step, without branches, and add up the path lengths."""
    count, width = rows.shape
    leaves = np.uint32(lengths.shape[1])
    totals = np.zeros(count)
    block = np.zeros((width, _BLOCK), np.float32)
    nodes = np.ones(_BLOCK, np.uint32)
    for start in range(0, count, _BLOCK):
        size, total = min(_BLOCK, count - start), totals[start:]
        for i in range(size):
            for j in range(width):
                block[j, i] = rows[start + i, j]
        for tree in range(len(features)):
            feature, threshold, length = features[tree], thresholds[tree], lengths[tree]
            for i in range(size):
                nodes[i] = 1
            # Near the root, trying every node on many rows at once beats looking up each row's own.
            for top in range(1, min(_TOP_NODES, len(length))):
                j, limit, node = feature[top], threshold[top], np.uint32(top)
                for i in range(size):
                    down = np.uint32(node + np.uint32(block[j, i] > limit))
                    nodes[i] = np.uint32(nodes[i] + np.uint32(down * np.uint32(nodes[i] == node)))
            while nodes[0] < leaves:
                for i in range(size):
                    at = nodes[i]
                    nodes[i] = at + at + np.uint32(block[feature[at], i] > threshold[at])
            for i in range(size):
                total[i] += length[nodes[i] - leaves]
    return totals
