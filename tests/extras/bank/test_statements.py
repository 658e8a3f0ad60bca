"""Statements laid out as banks export them. Each has one payment in, of 1,234.50 on 3 November."""

from datetime import date
from decimal import Decimal

import pytest

from settlement.billing import remittance
from settlement.billing.remittance import Phrases
from settlement.extras.bank import payments
from settlement.importing.files import RowsRejected, import_file

STATEMENTS = {
    "paid in and out, under a preamble": """\
"Account Name:","Business ****1234"
"Account Balance:","£9,000.00"

"Date","Transaction type","Description","Paid out","Paid in","Balance"
"01 Nov 2025","","Balance brought forward","","£8,265.50","£8,265.50"
"03 Nov 2025","Bank credit","ACME UK-000001","","£1,234.50","£9,500.00"
"04 Nov 2025","Direct debit","RENT","£500.00","","£9,000.00"
""",
    "signed, with the bank's own account": """\
Number,Date,Account,Amount,Subcategory,Memo
,03/11/2025,20-00-00 12345678,1234.50,DIRECTDEP,ACME\tUK-000001
,04/11/2025,20-00-00 12345678,-500.00,DD,RENT
""",
    "a currency in the heading, and two texts": """\
Date,Counter Party,Reference,Type,Amount (GBP),Balance (GBP)
03/11/2025,Acme Ltd,UK-000001,FASTER PAYMENT,1234.50,1234.50
04/11/2025,Landlord,RENT,DIRECT DEBIT,(500.00),734.50
""",
    "withdrawals and deposits, with rules and a summary": """\
EXAMPLE BANK Ltd.,,,Page No .: 1
Date,Narration,Chq./Ref.No.,Value Dt,Withdrawal Amt.,Deposit Amt.,Closing Balance
********,********,********,********,********,********,********
03/11/25,NEFT CR-EXMP0001-ACME-UK-000001,N307250001,04/11/25,0.00,"1,234.50","1,01,234.50"
04/11/25,RENT,0000,04/11/25,500.00,0.00,"1,00,734.50"
STATEMENT SUMMARY :-,,,,,,
Opening Balance,,,,Debits,Credits,Closing Bal
100000.00,,,,500.00,1234.50,100734.50
""",
    "a column of marks": """\
Sl. No.,Value Date,Transaction Date,Description,Amount,Dr / Cr,Balance,Dr / Cr
1,04-11-2025,03-11-2025,UK-000001,"1,234.50",CR,"1,234.50",CR
2,04-11-2025,04-11-2025,RENT,500.00,DR,734.50,CR
""",
    "marks in the amount": """\
Txn Date,Particulars,Amount
3-Nov-2025,UK-000001,"1,234.50 Cr"
4-Nov-2025,RENT,500.00(Dr)
,Total,734.50 Cr
""",
    "German": """\
Buchungstag;Valutadatum;Verwendungszweck;Beguenstigter/Zahlungspflichtiger;Betrag;Waehrung;Info
03.11.25;04.11.25;RE UK-000001;Müller;1.234,50;EUR;Umsatz gebucht
04.11.25;04.11.25;Miete;Vermieter;-500,00;EUR;Umsatz gebucht
05.11.25;05.11.25;RE UK-000002;Müller;10,00;EUR;Umsatz vorgemerkt
""",
    "Dutch": """\
Datum;Naam / Omschrijving;Af Bij;Bedrag (EUR);Mededelingen
20251103;Acme BV;Bij;1234,50;UK-000001
20251104;Huur;Af;500,00;
""",
    "French": """\
Date;Libellé;Débit;Crédit
03/11/2025;VIR ACME UK-000001;;+1 234,50 €
04/11/2025;LOYER;-500,00 €;
""",
}


@pytest.fixture
def read(desk):
    async def read(content):
        lines, path = [], desk.folder / "statement.csv"
        path.write_bytes(content.encode("cp1252"))

        async def store(batch):
            lines.extend(payments.read(batch))

        return lines, await import_file(desk.database, desk.settings, "payments", path, store=store)

    return read


async def test_only_the_money_that_came_in_is_read(read):
    for layout, content in STATEMENTS.items():
        (line,), report = await read(content)
        assert (line.day, line.amount) == (date(2025, 11, 3), Decimal("1234.50")), layout
        assert "UK-000001" in line.reference, layout
        assert "Skipped. Money going out: 1 row." in report.notices, layout


async def test_a_repeated_line_counts_once_unless_the_balance_moved(read):
    rows = [f"03/11/2025,Acme,10.00,{balance}\n" for balance in (10, 20, 20)]
    lines, report = await read("Date,Details,Credit,Balance\n" + "".join(rows))
    assert (len({line.key for line in lines}), report.duplicate) == (2, 1)
    (again,), _ = await read("date,amount,reference\n2025-11-03,10,ACME")
    assert again.key == lines[0].key


async def test_a_payment_that_cannot_be_read_is_not_taken_for_small_print(read):
    rows = ",10,Acme\n31/02/2025,10,Acme\n03/11/2099,10,Acme\n03/11/2025,ten,Acme"
    with pytest.raises(RowsRejected, match="4 of 4 rows"):
        await read("date,amount,reference\n" + rows)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("FPS INVUK000012 thanks", ["UK-000012"]),
        ("uk 000012/UK-000013", ["UK-000012", "UK-000013"]),
        ("NEFT-N3072-IN2627000001-ACME", ["IN/2627/000001"]),
        ("UK-0000120 or UK-CN-000012", []),
        ("Invoice no. 41", ["41"]),
        ("41 High Street", []),
    ],
)
def test_invoice_numbers_are_found_however_they_were_typed(text, found):
    numbers = ["UK-000012", "UK-000013", "IN/2627/000001", "41"]
    known = Phrases((each, n) for n in numbers for each in remittance.spellings_of_invoice(n))
    assert known.find(text) == found


def test_the_longest_name_is_the_payer():
    accounts = {"acme": "Acme Ltd", "17": "Acme Hôldings Pvt. Ltd."}
    known = Phrases(
        (each, id) for id in accounts for each in remittance.spellings_of_account(id, accounts[id])
    )
    assert known.find("BGC ACME HOLDINGS") == ["17"]
    assert known.find("ACME LIMITED 17 NOV") == ["acme"]
