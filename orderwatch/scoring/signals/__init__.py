"""Every signal, by its code. Each is one-sided and has a plain meaning, which is also its reason."""

from orderwatch.scoring.signals import customers, products, rarities, rings, sums, totals
from orderwatch.scoring.signals.base import Signal

SIGNALS: dict[str, Signal] = {
    signal.code: signal
    for signal in (
        totals.HighTotal(),
        totals.LargeFirstOrder(),
        totals.LowTotal(),
        totals.AboveOwnSpend(),
        totals.LargeCredit(),
        sums.TotalMismatch(),
        sums.DeepDiscount(),
        sums.HighCharge(),
        products.HighQuantity(),
        products.LowPrice(),
        products.HighPrice(),
        products.ManyLines(),
        products.ProductRush(),
        customers.Duplicate(),
        customers.LongAbsence(),
        customers.YoungAccount(),
        customers.NewDetails(),
        customers.Takeover(),
        rings.Pace(),
        rings.Sharing(),
        rings.ManyCards(),
        rings.FailedPayments(),
        rings.RunOfDeclines(),
        rings.CouponReuse(),
        rings.CouponRush(),
        rarities.RareCategory(),
        rarities.RareHour(),
        rarities.CountryMismatch(),
        rarities.HighNumber(),
        rarities.LowNumber(),
    )
}
