"""The demo's verdict must go red when the sandbox's records are wrong in any way."""

from dataclasses import replace

import pytest

from settlement.errors import SettlementError
from settlement.extras.workshop.desk import Desk
from settlement.extras.workshop.practice import MONTH
from settlement.extras.workshop.proof import prove
from tests.support.office import account_row


def test_the_proof_catches_each_broken_promise(office, screen):
    office.add("acme")
    office.run(MONTH)
    accounts, bills = [account_row("acme")], Desk(office.workspace).bills()
    records = office.sandbox.records()
    prove(screen, accounts, bills, records)

    (charge,) = records.charges
    for broken in (
        replace(records, charges=()),
        replace(records, charges=(charge, charge)),
        replace(records, charges=(replace(charge, amount_minor=charge.amount_minor + 1),)),
        replace(records, charges=(replace(charge, status="failed"),)),
        replace(records, mails=()),
        replace(records, mails=records.mails * 2),
    ):
        with pytest.raises(SettlementError, match="break the promise for acme"):
            prove(screen, accounts, bills, broken)
    with pytest.raises(SettlementError, match="break the promise for forgotten"):
        prove(screen, [*accounts, account_row("forgotten")], bills, records)
