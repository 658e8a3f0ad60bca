"""The operator's moves with bank statements, and with credit that goes back."""

from settlement.billing.money import plain
from settlement.extras.drill.model import Bill
from settlement.extras.drill.moves import Choose, credit_note, move
from settlement.extras.drill.operator import SIGNED, Broken, Need, Operator


def _invoiced(operator: Operator) -> list[Bill]:
    return [bill for bill in operator.bills if bill.state in ("unpaid", "invoiced", "paid")]


def _line(operator: Operator, text: object) -> tuple[dict[str, object], int]:
    """A line of money in and its amount, which is unlike any other."""
    amount = 2000 + int(operator.name("")[1:])
    return {"date": "2025-12-02", "amount": plain(amount, "GBP"), "reference": text}, amount


def _import(operator: Operator, *lines: dict[str, object]) -> None:
    operator.diary.append(f"# The bank statement has {lines}")
    operator.load("payments", lines)


def _waiting(operator: Operator) -> list[Need]:
    return [need for need in operator.ask("check --json").json["waiting"] if need["kind"] == "bank"]


def _follow(operator: Operator, *commands: str) -> None:
    """After which no line should wait."""
    for command in commands:
        line = command.removeprefix("settlement ")
        operator.type(line.replace("NAME", "finance-lead").replace("WHY", "Checked"))
    if left := _waiting(operator):
        raise Broken(f"These lines still wait: {left}")
    operator.look()


@move(1, _invoiced)
def pay_in_equal_parts(operator: Operator, bill: Bill, _: Choose) -> None:
    """The second statement overlaps the first, and has one more."""
    line, amount = _line(operator, bill.invoice)
    _import(operator, line, line)
    _import(operator, line, line, line)
    operator.customers[bill.account].by_hand += 3 * amount
    _follow(operator)


@move(2, _invoiced)
def pay_with_no_reference(operator: Operator, bill: Bill, choose: Choose) -> None:
    line, amount = _line(operator, "A stranger")
    _import(operator, line)
    (need,) = _waiting(operator)
    match, dismiss = need["commands"]
    if choose((True, True, False)):
        _follow(operator, f"{match.replace('INVOICE', str(bill.invoice))} --fee 1.00")
        operator.customers[bill.account].by_hand += amount + 100
    else:
        _follow(operator, dismiss)
    _import(operator, line)


@move(1, _invoiced)
def bounce_a_cheque(operator: Operator, bill: Bill, _: Choose) -> None:
    line = _line(operator, f"CHEQUE {bill.invoice}")[0]
    _import(operator, line)
    back = {"amount": f"-{line['amount']}", "reference": f"UNPAID {line['reference']}"}
    _import(operator, line, line | back)
    (need,) = _waiting(operator)
    _follow(operator, *need["commands"][:-1])


@move(1, _invoiced)
def pay_less_a_banks_charge(operator: Operator, bill: Bill, _: Choose) -> None:
    reference = operator.name("Transfer")
    flags = f"--reference {reference} --amount 12.00 --fee 0.50"
    if operator.decide("record-payment", bill, flags).code != 1:
        operator.customers[bill.account].by_hand += 1250
        operator.transfers.append((bill, reference, 1250))


@move(4, _invoiced)
def pay_back(operator: Operator, bill: Bill, choose: Choose) -> None:
    """It is refused if there is too little credit. Stripe's records show what went to a card."""
    if choose((True, False)):
        credit_note(operator, bill, choose)
    account = bill.account
    amount, ticket = choose((480, 480, 3000)), operator.name("P")
    line = f"pay-back {account} --amount {plain(amount, 'GBP')} --ticket {ticket} {SIGNED}"
    if choose((True, True, False)):
        operator.type(line)
    elif operator.type(f"{line} --reference {operator.name('Transfer')}").code != 1:
        operator.customers[account].by_hand -= amount
    operator.look()
