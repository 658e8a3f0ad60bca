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


def _pay(operator: Operator, bill: Bill, *lines: dict[str, object]) -> None:
    """Lines that quote its invoice wait only if they may be a payment that was typed in."""
    _import(operator, *lines)
    for need in _waiting(operator):
        if ", recorded for " not in need["reason"]:
            raise Broken(f"This line should not wait: {need}")
        _type(operator, need["commands"][0].replace("INVOICE", str(bill.invoice)))


def _waiting(operator: Operator) -> list[Need]:
    return [need for need in operator.ask("check --json").json["waiting"] if need["kind"] == "bank"]


def _the_one_waiting(operator: Operator) -> Need:
    if len(waiting := _waiting(operator)) != 1:
        raise Broken(f"One line should wait, and these do: {waiting}")
    return waiting[0]


def _type(operator: Operator, command: str) -> None:
    line = command.removeprefix("settlement ")
    operator.type(line.replace("NAME", "finance-lead").replace("WHY", "Checked"))


def _follow(operator: Operator, *commands: str) -> None:
    """After which no line should wait."""
    for command in commands:
        _type(operator, command)
    if left := _waiting(operator):
        raise Broken(f"These lines still wait: {left}")
    operator.look()


@move(2, lambda operator: [bill for bill in _invoiced(operator) if bill.state != "paid"])
def import_statement(operator: Operator, bill: Bill, choose: Choose) -> None:
    """Twice, as statements overlap. It may then turn out to be the wrong file."""
    line, amount = _line(operator, bill.invoice)
    _pay(operator, bill, line)
    imported = operator.ask("imports --json").json["imports"][-1]["id"]
    _import(operator, line)
    if choose((False, False, True)):
        operator.type(f"undo-import {imported} {SIGNED}")
    else:
        operator.customers[bill.account].by_hand += amount
    _follow(operator)


@move(1, _invoiced)
def pay_in_equal_parts(operator: Operator, bill: Bill, _: Choose) -> None:
    """The second statement overlaps the first, and has one more."""
    line, amount = _line(operator, bill.invoice)
    _pay(operator, bill, line, line)
    _pay(operator, bill, line, line, line)
    operator.customers[bill.account].by_hand += 3 * amount
    _follow(operator)


@move(2, _invoiced)
def pay_with_no_reference(operator: Operator, bill: Bill, choose: Choose) -> None:
    line, amount = _line(operator, "A stranger")
    _import(operator, line)
    need = _the_one_waiting(operator)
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
    _pay(operator, bill, line)
    back = {"amount": f"-{line['amount']}", "reference": f"UNPAID {line['reference']}"}
    _import(operator, line, line | back)
    need = _the_one_waiting(operator)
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
