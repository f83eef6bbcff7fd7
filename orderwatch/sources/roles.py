"""Decide what an extra column is: a number, a category, an identity, or only something to show."""

import pandas as pd

from orderwatch.fields import Role
from orderwatch.sources.mapping import vocabulary, words_of

_ENOUGH_VALUES = 30
_MOST_CATEGORIES = 300
_DATE = r"\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?:\d\d"


def role_from_name(name: str) -> Role | None:
    """Return the role that a column's name alone settles, if it does."""
    words, known = words_of(name), vocabulary()["words"]
    is_account_age = "account" in words and "age" in words
    if set(words).intersection(known["never"]) and not is_account_age:
        return "shown"
    return "identity" if words and words[-1] in known["identity"] else None


def role_from_values(name: str, values: pd.Series) -> Role | None:
    """Return the role that a column's values, in time order, suggest; None while there are too few."""
    values = values.dropna()
    if len(values) < _ENOUGH_VALUES:
        return None
    distinct = values.nunique()
    numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce").dropna()
    is_code = bool(set(words_of(name)).intersection(vocabulary()["words"]["code"]))
    if len(numbers) >= 0.95 * len(values) and distinct > 2 and not is_code:
        steps = numbers.diff()
        running = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.95 and numbers.nunique() > 10
        return "shown" if running else "number"
    if values.head(1000).str.match(_DATE).mean() > 0.5:
        return "shown"
    return "category" if distinct <= min(_MOST_CATEGORIES, len(values) / 3) else "shown"
