"""The identities an order carries, normalised so that one thing typed two ways is one key."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from unicodedata import normalize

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
_PRIVATE_IP = re.compile(r"(?:127|10|0|192\.168|172\.(?:1[6-9]|2\d|3[01]))\..*|::1?")
_IPV6_LINE = re.compile(r"(?:[0-9a-f]+:){4}")
_NOT_A_VALUE = frozenset(("0", "guest", "anonymous", "na"))


def identity_keys(batch: Batch, roles: Mapping[str, fields.Role]) -> dict[str, Ints]:
    """Return a key for each order under each identity in the batch, and 0 where it is blank."""
    extras = tuple(fields.EXTRA + name for name, role in sorted(roles.items()) if role == "identity")
    if (_keys, extras) not in batch.derived:
        batch.derived[_keys, extras] = _keys(batch.orders, extras)
    return dict(batch.derived[_keys, extras])


def _keys(orders: pd.DataFrame, extras: tuple[str, ...]) -> dict[str, Ints]:
    keys = {
        name: hash_text(orders[name], name, partial(_spelling, _NORMALISERS.get(name, _plain)))
        for name in (*BUYER_FIELDS, "coupon", *extras)
        if name in orders
    }
    # Two stores each have a customer 1, and many towns have a 1 High Street.
    if "customer_id" in keys:
        keys["customer_id"] = _within(keys["customer_id"], hash_text(orders["store"]))
    if "shipping_address" in keys and "postcode" in orders:
        keys["shipping_address"] = _within(keys["shipping_address"], hash_text(orders["postcode"], "", _area))
    return keys


def country_code(country: str) -> str:
    """Return one spelling for a country, whether it came as a code or an English name."""
    return _codes_by_name().get(country.lower(), country.lower())


def _spelling(normalised: Callable[[str], str], value: str) -> str:
    normal = normalised(normalize("NFKC", value).lower())
    return "" if normal in _NOT_A_VALUE else normal


def _within(keys: Ints, scopes: Ints) -> Ints:
    return np.where((keys != 0) & (scopes != 0), mix(keys, scopes), keys)


def _area(postcode: str) -> str:
    return "".join(postcode.lower().replace("-", "").split())[:5]


def _plain(value: str) -> str:
    return value.replace(" ", "")


def _mailbox(value: str) -> str:
    name, at, domain = _plain(value).replace("@googlemail.", "@gmail.").partition("@")
    mailbox = (name.partition("+")[0] if at else name) + at + domain
    return mailbox.replace(".", "") if domain == "gmail.com" else mailbox


def _phone(value: str) -> str:
    """The last nine digits, which are the same with or without a country code."""
    digits = re.sub("[^0-9]", "", value)[-9:]
    return digits if len(digits) >= 6 and digits.strip("0") else ""


def _ip(value: str) -> str:
    """A private address is the shop's own proxy, not the buyer. One IPv6 line holds a whole /64."""
    value = _plain(value).replace("::ffff:", "")
    if line := _IPV6_LINE.match(value):
        return line[0]
    return "" if _PRIVATE_IP.fullmatch(value) else value


def _address(value: str) -> str:
    words = re.findall(r"\d+|[^\W\d_]+", re.sub("stra(?:ss|ß)e", "str", value))
    return "".join(f"{word}/" if word.isdigit() else _STREET_WORDS.get(word, word) for word in words)


@cache
def _codes_by_name() -> dict[str, str]:
    names = {name.lower(): code.lower() for code, name in Locale("en").territories.items()}
    return {**names, "uk": "gb", "great britain": "gb", "usa": "us", "united states of america": "us"}


_NORMALISERS: dict[str, Callable[[str], str]] = {
    "email": _mailbox,
    "phone": _phone,
    "ip": _ip,
    "shipping_address": _address,
}
