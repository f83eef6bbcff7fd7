"""Money as a whole number of ten-thousandths, so that it is exact from input to export."""

from decimal import Decimal
from functools import lru_cache

lazy from babel.numbers import get_currency_precision

DECIMALS = 4
SCALE = 10**DECIMALS
# Keeps an amount, and the sum of a few, inside 64 bits.
MAX_AMOUNT = 10**13


@lru_cache(maxsize=512)
def currency_decimals(currency: str | None) -> int:
    """Return how many decimals a currency is usually written with."""
    return get_currency_precision(currency) if currency else 2


def to_decimal(amount: int, currency: str | None = None) -> Decimal:
    """Return the exact amount, with the currency's usual decimals and more only where it has them."""
    places = DECIMALS
    usual = currency_decimals(currency)
    while places > usual and amount % 10 == 0:
        amount //= 10
        places -= 1
    return Decimal(amount).scaleb(-places)


def spoken_money(amount: int, currency: str | None) -> str:
    """Return an exact amount for people to read: `1,250.00 EUR`."""
    return f"{to_decimal(amount, currency):,} {currency or ''}".rstrip()
