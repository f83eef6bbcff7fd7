"""Keep forgotten customers forgotten, when their orders or rows are read again."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.arrays import Ints, Mask
from orderwatch.db import erasing
from orderwatch.orders import NO_ORDERS, Batch, hash_text, mix
from orderwatch.scoring.identities import BUYER_FIELDS, identity_keys

# Other columns could hold anything, so they all go too.
PERSONAL = (*BUYER_FIELDS, "postcode", "account_created_at", "note")
# These name one person. An address or a device may be a whole household's.
NAMING = ("email", "customer_id")
ERASED_ROW = {"text": "", "others": "", "reason": "it was erased, since it names a forgotten customer"}

_WORD = re.compile(r"[^\s,;|\"'<>(){}\[\]:=\\]+")
# A shorter id could as well be a quantity or a price.
_SHORTEST_WORD = 4


def order_keys(batch: Batch) -> Ints:
    """Return the key that each order itself is forgotten under."""
    return mix(hash_text(batch.orders["store"]), hash_text(batch.orders["order_id"], "order"))


def word_keys(words: Sequence[str]) -> Ints:
    """Return the keys that some words are forgotten under, as e-mail addresses or as ids in any store."""
    made_up = Batch(pd.DataFrame({"email": pd.Series(words, dtype="str")}), NO_ORDERS.lines)
    return identity_keys(made_up, {})["email"] * np.array(
        [len(word) >= _SHORTEST_WORD for word in words], bool
    )


def without_forgotten(connection: Connection, batch: Batch) -> Batch:
    """Blank the personal details of orders that were forgotten, or placed before their customer was."""
    if not erasing.any_forgotten(connection):
        return batch
    identities = identity_keys(batch, {})
    keys = [order_keys(batch), *(identities[name] for name in NAMING if name in identities)]
    until = pd.Series(erasing.forgotten_until(connection, np.unique(keys).tolist()), dtype=np.float64)
    theirs = np.any([until.reindex(each).to_numpy() >= batch.times for each in keys], axis=0)
    return (
        Batch(_blanked(batch.orders, theirs), _blanked(batch.lines, theirs[batch.owners]))
        if theirs.any()
        else batch
    )


def naming_forgotten(connection: Connection, texts: Sequence[str]) -> list[bool]:
    """Tell which raw rows or bodies have a forgotten e-mail address, customer id or order id in them."""
    if not texts or not erasing.any_forgotten(connection):
        return [False] * len(texts)
    words = [set(_WORD.findall(text)) for text in texts]
    distinct = list(set().union(*words))
    keys = word_keys(distinct).tolist()
    known = erasing.forgotten_until(connection, set(keys) - {0})
    forgotten = {word for word, key in zip(distinct, keys, strict=True) if key in known}
    return [not forgotten.isdisjoint(each) for each in words]


def _blanked(frame: pd.DataFrame, rows: Mask) -> pd.DataFrame:
    names = [name for name in frame if name in PERSONAL or name.startswith(fields.EXTRA)]
    return frame.assign(**{name: frame[name].mask(rows) for name in names})
