"""The identities an order carries, normalised so that one thing typed two ways is one key."""

import re
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import pandas as pd
from babel import Locale

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.orders import Batch, hash_text, mix

# How many earlier orders one identity contributes, and the shop as a whole.
DEPTH = 64

BUYER_FIELDS = ("customer_id", "email", "phone", "ip", "device_id", "card_id", "shipping_address")

_STREET_WORDS = {
    "street": "st", "road": "rd", "lane": "ln", "avenue": "ave", "av": "ave", "drive": "dr", "court": "ct",
    "boulevard": "blvd", "place": "pl", "square": "sq", "terrace": "ter", "highway": "hwy", "north": "n",
    "south": "s", "east": "e", "west": "w", "apartment": "", "apt": "", "flat": "", "unit": "", "suite": "",
    "ste": "", "no": "",
}  # fmt: skip
_PRIVATE_IP = r"(?:127|10|0|192\.168|172\.(?:1[6-9]|2\d|3[01]))\..*|::1?"
_NOT_A_VALUE = ("", "0", "guest", "anonymous", "na")


def identity_keys(batch: Batch, roles: Mapping[str, fields.Role]) -> dict[str, Ints]:
    """Return a key for each order under each identity in the batch, and 0 where it is blank."""
    orders = batch.orders
    extras = [fields.EXTRA + name for name, role in sorted(roles.items()) if role == "identity"]
    keys = {}
    for name in (*BUYER_FIELDS, "coupon", *extras):
        if name in orders:
            codes, distinct = pd.factorize(orders[name])
            spelt = pd.Series(distinct, dtype="str").str.normalize("NFKC").str.lower()
            normal = _NORMALISERS.get(name, _plain)(spelt)
            keys[name] = np.append(hash_text(normal.mask(normal.isin(_NOT_A_VALUE)), name), 0)[codes]
    # Two stores each have a customer 1, and many towns have a 1 High Street.
    if "customer_id" in keys:
        keys["customer_id"] = _within(keys["customer_id"], hash_text(orders["store"]))
    if "shipping_address" in keys and "postcode" in orders:
        area = orders["postcode"].str.lower().str.replace(r"[\s-]", "", regex=True).str.slice(0, 5)
        keys["shipping_address"] = _within(keys["shipping_address"], hash_text(area))
    return keys


def country_codes(countries: pd.Series) -> pd.Series:
    """Return one spelling for each country, whether it came as a code or an English name."""
    lower = countries.str.lower()
    return lower.map(_codes_by_name()).fillna(lower).astype("str")


def _within(keys: Ints, scopes: Ints) -> Ints:
    return np.where((keys != 0) & (scopes != 0), mix(keys, scopes), keys)


def _plain(values: pd.Series) -> pd.Series:
    return values.str.replace(" ", "")


def _mailbox(values: pd.Series) -> pd.Series:
    values = _plain(values).str.replace(r"\+[^@]*@", "@", regex=True).str.replace("@googlemail.", "@gmail.")
    gmail = values.str.endswith("@gmail.com")
    return values.mask(gmail, values.str.replace(".", ""))


def _phone(values: pd.Series) -> pd.Series:
    """The last nine digits, which are the same with or without a country code."""
    digits = values.str.replace(r"\D", "", regex=True).str.slice(-9)
    return digits.where((digits.str.len() >= 6) & ~digits.str.fullmatch("0+"))


def _ip(values: pd.Series) -> pd.Series:
    """A private address is the shop's own proxy, not the buyer. One IPv6 line holds a whole /64."""
    values = _plain(values).str.replace("::ffff:", "")
    values = values.str.replace(r"^((?:[0-9a-f]+:){4}).*$", r"\1", regex=True)
    return values.mask(values.str.fullmatch(_PRIVATE_IP))


def _address(values: pd.Series) -> pd.Series:
    def shortened(address: str) -> str:
        words = re.findall(r"\d+|[^\W\d_]+", re.sub("stra(?:ss|ß)e", "str", address))
        return "".join(f"{word}/" if word.isdigit() else _STREET_WORDS.get(word, word) for word in words)

    return pd.Series([shortened(address) for address in values.tolist()], dtype="str")


@cache
def _codes_by_name() -> dict[str, str]:
    names = {name.lower(): code.lower() for code, name in Locale("en").territories.items()}
    return {**names, "uk": "gb", "great britain": "gb", "usa": "us", "united states of america": "us"}


_NORMALISERS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "email": _mailbox,
    "phone": _phone,
    "ip": _ip,
    "shipping_address": _address,
}
