"""The whole job as a competent pandas user would script it, for `benchmarks.speed` to compare with.

python benchmarks/baseline.py FILE DATABASE
"""

import sqlite3
import sys

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import RobustScaler, StandardScaler


def features(orders, identities):
    columns = {"total": np.log1p(orders["total"].clip(lower=0)), "hour": orders["placed_at"].dt.hour}
    for name in identities:
        ordered = orders.sort_values([name, "placed_at"])
        groups = ordered.groupby(name)
        for window in ("1h", "1D", "30D"):
            counts = groups.rolling(window, on="placed_at")["total"].count()
            columns[f"{name} {window}"] = pd.Series(counts.to_numpy(), ordered.index)
        columns[f"{name} mean"] = groups["total"].transform("mean")
    return pd.DataFrame(columns).loc[orders.index].to_numpy()


def scores(rows):
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:20_000]]
    standard, robust = StandardScaler().fit(sample), RobustScaler().fit(sample)
    scaled, sample = standard.transform(rows), standard.transform(sample)
    pca = PCA(0.6).fit(sample)
    found = {
        "zscore": np.abs(scaled).max(axis=1),
        "mad": np.abs(robust.transform(rows)).max(axis=1),
        "forest": -IsolationForest(random_state=0).fit(sample).score_samples(scaled),
        "lof": -LocalOutlierFactor(novelty=True).fit(sample[:4096]).score_samples(scaled),
        "pca": np.linalg.norm(scaled - pca.inverse_transform(pca.transform(scaled)), axis=1),
    }
    return pd.DataFrame(found)


def main(path, database):
    orders = pd.read_csv(path, parse_dates=["placed_at"])
    identities = [name for name in orders if name.endswith("_id") and name != "order_id"]
    found = scores(features(orders, identities))
    table = orders.join(found).assign(score=found.rank(pct=True).mean(axis=1))
    with sqlite3.connect(database) as connection:
        table.to_sql("orders", connection, index=False)
        for name in ("order_id", "placed_at", identities[0], "score"):
            connection.execute(f"CREATE INDEX ix_{name} ON orders ({name})")


if __name__ == "__main__":
    main(*sys.argv[1:])
