"""Statements laid out as banks export them. Each has one payment in, of 1,234.50 on 3 November."""

import re
from datetime import date
from decimal import Decimal

import pytest

from settlement.billing.remittance import Phrases
from settlement.errors import SettlementError
from settlement.extras.bank import payments, spellings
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
    "overdrawn, with marks that are about the balance": """\
Date,Description,Debit,Credit,Balance,Dr / Cr
03/11/2025,UK-000001,,"1,234.50","765.50",DR
04/11/2025,RENT,500.00,,"1,265.50",DR
""",
    "overdrawn and signed": """\
Date,Description,Amount,Balance,Dr / Cr
03/11/2025,UK-000001,1234.50,765.50,DR
04/11/2025,RENT,-500.00,1265.50,DR
""",
    "the balance's marks before the amount's": """\
Date,Description,Balance,Dr / Cr,Amount,Dr / Cr
03/11/2025,UK-000001,765.50,DR,1234.50,CR
04/11/2025,RENT,1265.50,DR,500.00,DR
""",
    "no heading row": """\
03/11/2025,UK-000001 CR,"1,234.50"
04/11/2025,RENT DD,"-500.00"
""",
    "no heading row, under a title, and a running balance": """\
Statement to,04/11/2025
03/11/2025,UK-000001,,1234.50,2234.50
04/11/2025,RENT,500.00,,1734.50
""",
    "a bare comma in the last column": """\
Number,Date,Account,Amount,Subcategory,Memo
,03/11/2025,20-00-00 12345678,1234.50,DIRECTDEP,SMITH, JONES UK-000001
,04/11/2025,20-00-00 12345678,-500.00,DD,RENT
""",
}

OFX = """\
OFXHEADER:100
DATA:OFXSGML
VERSION:102
ENCODING:USASCII
CHARSET:1252

<OFX><BANKMSGSRSV1><STMTTRNRS><STMTRS><CURDEF>GBP
<BANKACCTFROM><BANKID>200000<ACCTID>12345678<ACCTTYPE>CHECKING</BANKACCTFROM>
<BANKTRANLIST>
<STMTTRN><TRNTYPE>CREDIT<DTPOSTED>20251103000000[+1:CET]<TRNAMT>1234.50<FITID>B1
<NAME>Müller<MEMO>UK-000001</STMTTRN>
<STMTTRN><TRNTYPE>DEBIT<DTPOSTED>20251104<TRNAMT>-0.10<FITID>B2<NAME>UNPAID CHEQUE</STMTTRN>
</BANKTRANLIST></STMTRS></STMTTRNRS></BANKMSGSRSV1></OFX>
"""
MT940 = """\
:20:STATEMENT1
:25:20000012345678
:28C:1/1
:60F:C251101GBP0,00
:61:2511031103C1234,50NTRFNONREF//B1
:86:Müller UK-000001
:61:2511041104RC0,10NTRFNONREF//B2
:86:Cheque
:62F:C251104GBP1234,40
"""
# The payer sent euros, and the bank booked pounds.
CAMT = """\
<?xml version="1.0" encoding="UTF-8"?>
<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt><Stmt>
<Ntry><Amt Ccy="GBP">1234.50</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>BOOK</Sts>
<BookgDt><Dt>2025-11-03</Dt></BookgDt><AcctSvcrRef>B1</AcctSvcrRef>
<NtryDtls><TxDtls><AmtDtls><InstdAmt><Amt Ccy="EUR">1400.00</Amt></InstdAmt></AmtDtls>
<RltdPties><Dbtr><Nm>Müller</Nm></Dbtr></RltdPties>
<RmtInf><Ustrd>UK-000001</Ustrd></RmtInf></TxDtls></NtryDtls></Ntry>
<Ntry><Amt Ccy="GBP">0.10</Amt><CdtDbtInd>DBIT</CdtDbtInd><RvslInd>true</RvslInd>
<Sts><Cd>BOOK</Cd></Sts><BookgDt><DtTm>2025-11-04T00:30:00+01:00</DtTm></BookgDt>
<AcctSvcrRef>B2</AcctSvcrRef></Ntry>
<Ntry><Amt Ccy="GBP">9.00</Amt><CdtDbtInd>CRDT</CdtDbtInd><Sts>PDNG</Sts></Ntry>
</Stmt></BkToCstmrStmt></Document>
"""


@pytest.fixture
def read(desk):
    async def read(content, encoding="cp1252"):
        lines, path = [], desk.folder / "statement.csv"
        path.write_bytes(content.encode(encoding))

        async def store(batch):
            lines.extend(await payments.read(batch))

        return lines, await import_file(desk.database, desk.settings, "payments", path, store=store)

    return read


async def test_money_in_is_told_from_money_out(read):
    for layout, content in STATEMENTS.items():
        (line, out), _ = await read(content)
        assert (line.day, line.amount) == (date(2025, 11, 3), Decimal("1234.50")), layout
        assert "UK-000001" in line.reference, layout
        assert out.amount == -500, layout


async def test_a_repeated_line_counts_once_unless_the_balance_moved(read):
    rows = [f"03/11/2025,Acme,10.00,{balance}\n" for balance in (10, 20, 20)]
    lines, report = await read("Date,Details,Credit,Balance\n" + "".join(rows))
    assert (len(lines), report.duplicate) == (2, 1)


async def test_an_id_that_different_payments_share_is_no_id(read):
    rows = "03/11/2025,Acme,10,B1\n03/11/2025,Bolt,10,B1\n03/11/2025,Cove,10,0000\n" * 2
    lines, _ = await read(f"Date,Details,Credit,Ref No\n{rows}")
    assert [line.bank_id for line in lines] == [None] * 6


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
async def test_a_banks_own_formats_are_read_exactly(read, encoding):
    for name, content in {"OFX": OFX, "CAMT.053": CAMT, "MT940": MT940}.items():
        lines, _ = await read(content, encoding)
        found = [(str(each.day), str(each.amount), each.currency, each.bank_id) for each in lines]
        assert found == [
            ("2025-11-03", "1234.50", "GBP", "B1"),
            ("2025-11-04", "-0.10", "GBP", "B2"),
        ], name
        assert "Müller" in lines[0].reference and "UK-000001" in lines[0].reference, name
        assert payments.RETURN.search(lines[1].reference), name


async def test_a_batch_in_camt_is_a_line_for_each_payment(read):
    parts = "".join(
        f'<TxDtls><Amt Ccy="GBP">{amount}</Amt><RmtInf><Ustrd>{text}</Ustrd></RmtInf></TxDtls>'
        for amount, text in (("1000.00", "UK-000001"), ("234.50", "UK-000002"))
    )
    lines, _ = await read(re.sub("<TxDtls>.*</TxDtls>", parts, CAMT, flags=re.DOTALL))
    assert [(str(each.amount), each.reference) for each in lines[:2]] == [
        ("1000.00", "UK-000001"),
        ("234.50", "UK-000002"),
    ]


async def test_a_file_that_would_be_misread_is_refused_by_name(read, tmp_path):
    (tmp_path / "private").write_text("Not for the books")
    entities = f'<!DOCTYPE d [<!ENTITY e SYSTEM "file://{tmp_path}/private"><!ENTITY f "&e;&e;">]>'
    for content, said in [
        (OFX[:-90], "OFX: it has been cut short"),
        (OFX.replace("1234.50", "lots"), "OFX: only 1 of its 2 entries"),
        (MT940.replace(":61:2511041104RC", ":61:?"), "MT940: only 0 of its 2 entries"),
        (MT940[: MT940.index(":62F:")], "MT940: it has no closing balance"),
        (CAMT[:-30], "CAMT.053: (no element found|unclosed token): line"),
        (CAMT.replace("<Document", f"{entities}<Document").replace("Müller", "&f;"), "DOCTYPE"),
        (CAMT.replace("1234.50", "1e9"), "CAMT.053: an entry lacks its amount"),
        ("03/11/2025,ACME,10.00,25.00\n", "no heading row, and nothing shows"),
        ("03/11/2025,ACME,10.00,\n", "no heading row, and nothing shows"),
        ("When,Who,Spent\n03/11/2025,ACME,10.00\n", "has no column for date"),
        ("date,amount,reference\n03/11/2025,1,234.50,ACME", "more cells than the 3 headings"),
    ]:
        with pytest.raises(SettlementError, match=said):
            await read(content)
    (line, _), _ = await read(entities + OFX[OFX.index("<OFX>") :].replace("Müller", "&f;"))
    assert "books" not in line.reference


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
    known = Phrases((each, n) for n in numbers for each in spellings.of_invoice(n))
    assert known.find(text) == found


def test_the_longest_name_is_the_payer():
    accounts = {"acme": "Acme Ltd", "17": "Acme Hôldings Pvt. Ltd."}
    known = Phrases(
        (each, id) for id in accounts for each in spellings.of_account(id, accounts[id])
    )
    assert known.find("BGC ACME HOLDINGS") == ["17"]
    assert known.find("ACME LIMITED 17 NOV") == ["acme"]
