"""ISO 20022's statement, CAMT.053, in any of its versions. CAMT.052 has the same entries."""

import re
from decimal import Decimal
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from settlement.extras.bank.entries import Entry, Unreadable

_TEXTS = (
    "RltdPties/Dbtr/Nm",
    "RltdPties/Dbtr/Pty/Nm",
    "RmtInf/Ustrd",
    "RmtInf/Strd/RfrdDocInf/Nb",
    "RmtInf/Strd/CdtrRefInf/Ref",
    "RmtInf/Strd/AddtlRmtInf",
    "Refs/EndToEndId",
    "AddtlTxInf",
)


def read(text: str, notices: list[str]) -> list[Entry]:
    try:
        root = fromstring(text.lstrip(), forbid_dtd=True)
    except DefusedXmlException:
        raise Unreadable("it has a DOCTYPE, which no statement has") from None
    except ParseError as error:
        raise Unreadable(str(error)) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if not (statements := root.findall(".//Stmt") + root.findall(".//Rpt")):
        raise Unreadable("it is XML, but holds no bank statement")
    return [row for each in statements for entry in each.iterfind("Ntry") for row in _rows(entry)]


def _rows(entry: Element) -> list[Entry]:
    """A batch is a row for each payment, if they add up to what was booked."""
    if not (booked := _signed(entry, entry.find("Amt"), entry)):
        raise Unreadable("an entry lacks its amount, or doesn't say whether it is in or out")
    details = entry.findall("NtryDtls/TxDtls")
    parts = [_signed(each, _amount_of(each), entry) for each in details]
    known = [part for part in parts if part and part[1] == booked[1]]
    if 1 < len(known) == len(parts) and sum(amount for amount, _ in known) == booked[0]:
        shared = _text(entry, "AcctSvcrRef")
        return [
            _row(entry, [each], part, _text(each, "Refs/AcctSvcrRef") or shared)
            for each, part in zip(details, known, strict=True)
        ]
    bank_id = _text(entry, "AcctSvcrRef", "NtryDtls/TxDtls/Refs/AcctSvcrRef")
    return [_row(entry, details, booked, bank_id)]


def _row(entry: Element, details: list[Element], money: tuple[Decimal, str], id: str) -> Entry:
    texts = [(found.text or "").strip() for d in details for p in _TEXTS for found in d.iterfind(p)]
    texts.append(_text(entry, "AddtlNtryInf"))
    is_return = _text(entry, "RvslInd") in ("true", "1") or any(
        each.find("RtrInf") is not None for each in details
    )
    words = dict.fromkeys(["Returned" * is_return, *texts])
    return Entry(
        date=_text(entry, "BookgDt/*", "ValDt/*")[:10],
        amount=f"{money[0]:f}",
        currency=money[1],
        id=id,
        reference=" ".join(each for each in words if each not in ("", "NOTPROVIDED")),
        status="" if _text(entry, "Sts/Cd", "Sts") in ("", "BOOK") else "pending",
    )


def _amount_of(details: Element) -> Element | None:
    """Never the instructed amount, which may be in the payer's currency."""
    return next(iter(details.findall("Amt") + details.findall("AmtDtls/TxAmt/Amt")), None)


def _signed(own: Element, amount: Element | None, entry: Element) -> tuple[Decimal, str] | None:
    direction = _text(own, "CdtDbtInd") or _text(entry, "CdtDbtInd")
    text = "" if amount is None else (amount.text or "").strip()
    is_number = re.fullmatch(r"[0-9]{1,18}(\.[0-9]{0,5})?|\.[0-9]{1,5}", text)
    if amount is None or not is_number or direction not in ("CRDT", "DBIT"):
        return None
    return Decimal(text) * (1 if direction == "CRDT" else -1), amount.get("Ccy", "")


def _text(element: Element, *paths: str) -> str:
    """The first of these that has any."""
    return next(filter(None, ((element.findtext(path) or "").strip() for path in paths)), "")
