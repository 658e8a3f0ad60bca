"""`debt`."""

from settlement.billing.money import plain, spoken
from settlement.cli.common import ConfigOption, JsonOption, with_snapshot
from settlement.cli.output import print_json, say, table
from settlement.extras.receivables.debt import BUCKETS, AgedDebt, Balance, Debt, aged_debt

_HEADERS = (">Not due", ">Processing", ">0-30 days", ">31-60", ">61-90", ">Over 90", ">Total")


def debt(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List debt by days overdue, and credit and carried balances.

    Example: settlement debt --json
    """
    found = with_snapshot(config, aged_debt)
    (_print_json if as_json else _print_text)(found)


def _print_json(aged: AgedDebt) -> None:
    print_json(
        {
            "debts": [
                {"account": debt.account, **_amounts(debt), "invoices": _invoices(debt)}
                for debt in aged.accounts
            ],
            "totals": list(map(_amounts, aged.totals)),
            "balances": list(map(_balance, aged.balances)),
            "owed_back": list(map(_balance, aged.owed_back)),
        }
    )


def _balance(each: Balance) -> dict[str, str]:
    amount = plain(each.amount_minor, each.currency)
    return {"account": each.account, "currency": each.currency, "amount": amount}


def _amounts(debt: Debt) -> dict[str, str]:
    return {"currency": debt.currency} | {
        bucket or "total": plain(debt.owed_minor(bucket), debt.currency)
        for bucket in (*BUCKETS, None)
    }


def _invoices(debt: Debt) -> list[dict[str, object]]:
    named = ("number", "period", "issued_on", "due", "age_days", "state")
    return [
        {name: getattr(invoice, name) for name in named}
        | {"amount": plain(invoice.amount_minor, debt.currency)}
        for invoice in debt.invoices
    ]


def _print_text(aged: AgedDebt) -> None:
    if not aged.totals:
        say("No invoice is unpaid.", "green")
    for number, total in enumerate(aged.totals):
        if number:
            say()
        debts = [debt for debt in aged.accounts if debt.currency == total.currency]
        table((f"Owed in {total.currency}", *_HEADERS, "Invoices"), map(_row, [*debts, total]))
    if aged.balances:
        say()
        table(
            ("Balances", ">Carried", ">In credit"),
            (
                (account, *(spoken(n, currency) if n > 0 else "" for n in (minor, -minor)))
                for account, currency, minor in aged.balances
            ),
        )
        say("A balance is applied to the account's next bill.")
    for each in aged.owed_back:
        say(f"{each.account} is owed {spoken(each.amount_minor, each.currency)} back.", "yellow")


def _row(debt: Debt) -> list[str]:
    owed = (debt.owed_minor(bucket) for bucket in (*BUCKETS, None))
    return [
        debt.account or "All accounts",
        *(spoken(minor, debt.currency).partition(" ")[2] if minor else "-" for minor in owed),
        " ".join(each.number for each in debt.invoices) if debt.account else "",
    ]
