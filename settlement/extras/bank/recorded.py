"""The payments that are in the books, and which of them a bank line may be."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from settlement.billing.money import to_major
from settlement.billing.remittance import Phrases
from settlement.extras.bank.lines import Line
from settlement.importing.cells import key
from settlement.ledger.sql import Row, Sql

BY_HAND_WITHIN = timedelta(days=7)
"""How long before the bank's date a person may have recorded a payment."""


@dataclass(frozen=True)
class Payment:
    shares: tuple[Row, ...]
    """Its transfers: one for each invoice that it paid."""

    @property
    def first(self) -> Row:
        return self.shares[0]

    @property
    def ids(self) -> list[int]:
        return [share.id for share in self.shares]

    @property
    def is_by_hand(self) -> bool:
        return self.first.import_id is None

    @property
    def is_reversed(self) -> bool:
        return all(share.reversed for share in self.shares)

    def is_typed_for(self, line: Line) -> bool:
        """Whether it was typed in, about then or later, and no line has been found for it."""
        is_loose = self.is_by_hand and not self.first.line_id
        return is_loose and self.first.day >= line.day - BY_HAND_WITHIN

    def is_from(self, accounts: Collection[str]) -> bool:
        return any(share.account in accounts for share in self.shares)

    def pays(self, bill_ids: Collection[str]) -> bool:
        return any(share.bill_id in bill_ids for share in self.shares)

    def is_quoted_by(self, line: Line) -> bool:
        return bool(Phrases([(self.first.reference, "same")]).find(line.reference))

    def has_words_of(self, line: Line) -> bool:
        return key(self.first.reference) == key(reference_of(line))


def reference_of(line: Line) -> str:
    return line.reference or f"Transfer of {line.day}"


async def shares(sql: Sql, condition: str, **params: object) -> list[Row]:
    """Transfers, apart from those of an import that was taken back."""
    return await sql.all(
        f"""SELECT t.*, b.account, b.currency,
                   (SELECT number FROM documents WHERE cause = b.id) AS invoice,
                   (SELECT min(at) FROM journal
                    WHERE t.import_id IS NULL AND cause = 'transfer/' || t.id) AS at
            FROM transfers t JOIN bills b ON b.id = bill_id
            WHERE ({condition}) AND NOT EXISTS (SELECT FROM imports WHERE undoes = t.import_id)
            ORDER BY t.id""",
        **params,
    )


class Recorded:
    """Finds the payments that have a line's amount. Each can be taken for one line only."""

    def __init__(self, rows: list[Row]) -> None:
        self._taken: set[int] = set()
        self._index = defaultdict[Hashable, list[Payment]](list)
        whole, by_account = defaultdict(list), defaultdict(list)
        for row in rows:
            if row.import_id:
                whole[row.key, row.import_id].append(row)
            if row.import_id or not row.reversed:
                by_account[row.key, row.import_id, row.day, row.account].append(row)
        # In 0.2, equal lines for different accounts shared a key.
        for group in dict.fromkeys(map(tuple, (*whole.values(), *by_account.values()))):
            amount = sum(to_major(row.amount_minor, row.currency) for row in group)
            payers = {("from", row.account) for row in group}
            for mark in (None, (group[0].day, key(group[0].reference)), *payers):
                self._index[amount, mark].append(Payment(group))

    @classmethod
    async def since(cls, sql: Sql, day: date) -> "Recorded":
        return cls(await shares(sql, "day >= %(day)s", day=day))

    def of_amount(self, line: Line) -> Iterator[Payment]:
        return self._free(line, None)

    def of_payers(self, line: Line, accounts: Collection[str]) -> list[Payment]:
        found = (each for name in sorted(accounts) for each in self._free(line, ("from", name)))
        return list(dict.fromkeys(found))

    def with_its_words(self, line: Line) -> Iterator[Payment]:
        return self._free(line, (line.day, key(reference_of(line))))

    def take(self, transfer_ids: Collection[int]) -> None:
        self._taken.update(transfer_ids)

    def _free(self, line: Line, mark: Hashable) -> Iterator[Payment]:
        for payment in self._index.get((abs(line.amount), mark), []):
            is_free = self._taken.isdisjoint(payment.ids)
            if is_free and line.currency in (None, payment.first.currency):
                yield payment
