"""Some findings are history, which no command can undo. A person says that each is dealt with."""

from dataclasses import replace

from settlement.errors import SettlementError
from settlement.extras.audit.findings import Finding
from settlement.gate import Signature
from settlement.ledger.sql import Database, Sql

_KINDS = ("double_refund", "double_mail", "outside_payment", "unstable_key", "number_gap")


async def sift(sql: Sql, findings: list[Finding], period: str) -> tuple[list[Finding], list[str]]:
    """Those that are still open, each with its command, and a sentence for each of the others."""
    rows = await sql.all(
        "SELECT * FROM thread_log WHERE thread_id = ANY(%(ids)s::text[])",
        ids=[_log_id(each) for each in findings],
    )
    signed = {row.thread_id: row for row in rows}
    left, done = [], []
    for each in findings:
        if row := signed.get(_log_id(each)):
            done.append(f"{each.detail} {row.person} signed this off: {row.detail}")
        elif each.kind in _KINDS:
            command = f"settlement audit {period} --sign-off {each.id} --reason WHY"
            left.append(replace(each, command=command))
        else:
            left.append(each)
    return left, done


async def sign_off(
    database: Database, findings: list[Finding], finding_id: str, signature: Signature
) -> None:
    signature.need_reason()
    found = next((each for each in findings if each.id == finding_id), None)
    if not found or found.kind not in _KINDS:
        raise SettlementError(
            f"This month has no open finding {finding_id!r} that can be signed off. Run the audit "
            "without --sign-off, and use the command that it shows."
        )
    async with database.transaction() as sql:
        signature.log(sql, _log_id(found), "signed_off")


def _log_id(finding: Finding) -> str:
    return f"finding/{finding.id}"
