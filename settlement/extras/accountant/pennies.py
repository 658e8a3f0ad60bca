"""Home values for amounts in other currencies, such that what is settled leaves no penny behind.

Each amount is converted and rounded by itself, as it is on its document. So an invoice of 33.33 and
6.67 can be worth a penny less than its payment of 40.00. Whatever entry clears a book takes that
penny. An entry's value depends only on those before it, so it never changes.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from settlement.extras.accountant.entries import Entry


def cleared(entries: Iterable[Entry], book: str, group: Callable[[Entry], object]) -> list[Entry]:
    """In the order of posting. Each `group`, like an invoice, has its own balance in the book."""
    entries, done = list(entries), list[Entry]()
    groups: dict[object, list[Entry]] = {}
    for each in entries:
        if each.is_foreign and book in (each.debit, each.credit):
            groups.setdefault((each.seller, each.currency, group(each)), []).append(each)
        else:
            done.append(each)
    for own in groups.values():
        done += own if any(each.home_minor is None for each in own) else _clear(own, book)
    return sorted(done, key=lambda each: each.id)


def _clear(entries: list[Entry], book: str) -> Iterator[Entry]:
    left_minor = home_minor = 0
    for each in entries:
        sign = 1 if each.debit == book else -1
        left_minor += sign * each.amount_minor
        home_minor += sign * (each.home_minor or 0)
        if left_minor or not home_minor:
            yield each
            continue
        # A document's figures are printed and declared, and an old entry's have been exported.
        is_old = each.clears_from is not None and each.day < each.clears_from
        if is_old or each.document or book == "balance":
            yield each
            yield replace(
                each,
                day=each.clears_from if is_old and each.clears_from else each.day,
                cause=f"{each.cause} difference",
                description="Exchange difference",
                document=None,
                debit="exchange",
                credit=book,
                amount_minor=0,
                home_minor=home_minor,
                vat_percent=None,
            )
        else:
            yield replace(each, home_minor=(each.home_minor or 0) - sign * home_minor)
        home_minor = 0
