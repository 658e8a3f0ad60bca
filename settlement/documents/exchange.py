"""The rate at which an invoice in a foreign currency shows its tax in the seller's own."""

from datetime import date

from settlement.accounts import rates
from settlement.billing.drafts import Draft, Exchange
from settlement.billing.inputs import Inputs
from settlement.billing.money import home_currency
from settlement.billing.parties import Seller
from settlement.billing.tax import HOME_TAXES
from settlement.ledger.sql import Sql


async def on(sql: Sql, seller: Seller, currency: str, day: date) -> Exchange | None:
    """The rate for an invoice. It may have lapsed since `objection` let the charge begin."""
    home = home_currency(seller.country)
    if home and home != currency and (rate := await rates.on(sql, currency, home, day)):
        return Exchange(currency=home, rate=rate.worth_of(currency))
    return None


async def objection(sql: Sql, inputs: Inputs, draft: Draft, day: date) -> str:
    """Why no right invoice could be issued that day, or "" if one could."""
    home = home_currency(inputs.seller.country)
    if home is None or home == draft.currency:
        return ""
    rate = await rates.on(sql, draft.currency, home, day)
    is_due = any(tax.name in HOME_TAXES and tax.amount_minor for tax in draft.taxes)
    # With or without tax, a lapsed rate would value the invoice in the books.
    if rate and rate.last_day < day and draft.total_minor:
        problem = f"The exchange rate for {rate.key} lapsed after {rate.last_day}."
    elif rate is None and is_due:
        problem = (
            f"Its {inputs.seller.tax.scheme.upper()} must also be shown in {home}, and there is no "
            f"exchange rate for {draft.currency} today."
        )
    else:
        return ""
    return (
        f"{problem} Put `{draft.currency},{home},{day},RATE` under the headings "
        "`currency,to,date,rate`, and run: settlement import rates FILE"
    )
