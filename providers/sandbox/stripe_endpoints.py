"""What each of Stripe's endpoints does, once a request has been let in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from providers.sandbox.journal import BillingObject, Customer, Journal
from providers.sandbox.records import BalanceTransaction, Charge, Dispute, Intent, Refund
from providers.sandbox.stripe_balance import Balance
from providers.sandbox.stripe_books import Books, fitting, must_be_method
from providers.sandbox.stripe_methods import method_named
from providers.sandbox.stripe_params import Params, StripeError, invalid

Listed = TypeVar("Listed", Intent, Refund, Dispute, Customer, BillingObject, BalanceTransaction)
Json = dict[str, object]

_DECLINE_MESSAGES = {
    "authentication_required": "Your card was declined. This transaction requires authentication.",
    "debit_not_authorized": "The customer has told their bank that this payment was unauthorised.",
    "expired_card": "Your card has expired.",
    "insufficient_funds": "Your card has insufficient funds.",
}
_CODES_OF_THEIR_OWN = ("authentication_required", "debit_not_authorized", "expired_card")


@dataclass
class Call:
    operation: str
    path: str
    target: str
    """The id in the path."""
    account: str
    key: str | None
    params: Params
    forced_decline: str | None = None


class Endpoints:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.books = Books(journal)
        self.balance = Balance(journal)

    def act(self, call: Call) -> Json:
        self.books.catch_up()
        endpoint: Callable[[Call], Json] = getattr(self, f"_{call.operation}")
        return endpoint(call)

    def customer_of(self, call: Call) -> str | None:
        if call.operation in ("customer", "method", "list_methods"):
            return call.target
        intent_id = call.target or call.params.plain.get("payment_intent", "")
        intent = self._journal.table(Intent).get(intent_id)
        return intent.customer if intent else call.params.plain.get("customer")

    def _create(self, call: Call) -> Json:
        params = call.params
        confirming = params.plain.get("confirm", "").lower() == "true"
        if not confirming and params.plain.keys() & {"off_session", "mandate"}:
            raise invalid(None, "off_session and mandate can only be passed when confirm is true.")
        types = params.nested.get("allowed_payment_method_types")
        intent = self.books.create(
            params.plain.get("customer"),
            params.positive("amount"),
            params.required("currency"),
            params.metadata(),
            account=call.account,
            description=params.plain.get("description"),
            method_types=list(types.values()) if types else ["card"],
            method=params.plain.get("payment_method"),
            key=call.key,
        )
        return self._try(intent, call) if confirming else self._shown(intent)

    def _confirm(self, call: Call) -> Json:
        intent = self.books.intent(call.target, call.account)
        if types := call.params.nested.get("allowed_payment_method_types"):
            intent = replace(intent, method_types=fitting(types.values(), intent.currency))
        return self._try(intent, call)

    def _cancel(self, call: Call) -> Json:
        return self._shown(self.books.cancel(self.books.intent(call.target, call.account)))

    def _fetch(self, call: Call) -> Json:
        return self._shown(self.books.intent(call.target, call.account))

    def _refund(self, call: Call) -> Json:
        params = call.params
        intent = self.books.intent(params.required("payment_intent"), call.account)
        amount_minor = params.positive("amount") if "amount" in params.plain else None
        return _refund_json(self.books.refund(intent, amount_minor, params.metadata(), call.key))

    def _customer(self, call: Call) -> Json:
        return _customer_json(self.books.customer(call.target, status=404), call)

    def _list_customers(self, call: Call) -> Json:
        customers = list(self._journal.table(Customer).values())
        return _page(customers, call, lambda customer: _customer_json(customer, call))

    def _method(self, call: Call) -> Json:
        self.books.customer(call.target, status=404)
        must_be_method(name := call.path.rpartition("/")[2], 404)
        return _method_json(name)

    def _list_methods(self, call: Call) -> Json:
        customer = self.books.customer(call.target, status=404)
        names = filter(None, (customer.default_method, *customer.other_methods))
        return {"object": "list", "has_more": False, "data": list(map(_method_json, names))}

    def _mandate(self, call: Call) -> Json:
        mandate = self.books.mandate(call.target, status=404)
        status = "active" if mandate.active else "inactive"
        return {"id": mandate.id, "payment_method": mandate.method, "status": status}

    def _list(self, call: Call) -> Json:
        intents = self.books.intents(call.params.plain.get("customer"))
        ours = [intent for intent in intents if intent.stripe_account == call.account]
        return _page(ours, call, self._shown)

    def _list_refunds(self, call: Call) -> Json:
        refunds = self.books.refunds(call.params.plain.get("payment_intent"))
        return _page([r for r in refunds if self._wanted(r.intent, call)], call, _refund_json)

    def _list_disputes(self, call: Call) -> Json:
        disputes = self._journal.table(Dispute).values()
        return _page([d for d in disputes if self._wanted(d.intent, call)], call, _dispute_json)

    def _balance(self, call: Call) -> Json:
        return self.balance.balance_json(call.account)

    def _list_balance(self, call: Call) -> Json:
        expand = "data.source" in call.params.nested.get("expand", {}).values()
        listed = self.balance.transactions(call.account)
        return _page(listed, call, lambda each: self.balance.transaction_json(each, expand=expand))

    def _wanted(self, intent_id: str, call: Call) -> bool:
        ours = self.books.intent(intent_id).stripe_account == call.account
        return ours and call.params.plain.get("payment_intent") in (None, intent_id)

    def _try(self, intent: Intent, call: Call) -> Json:
        charge = self.books.confirm(
            intent,
            call.params.plain.get("payment_method"),
            mandate=call.params.plain.get("mandate"),
            key=call.key,
            forced_decline=call.forced_decline,
        )
        shown = self._shown(self.books.intent(intent.id))
        if charge.status == "failed":
            declined = StripeError(402, None, "Declined", payment_intent=shown)
            declined.body |= _decline_json(charge)
            raise declined
        return shown

    def _shown(self, intent: Intent) -> Json:
        latest = self._journal.table(Charge).get(intent.latest_charge or "")
        declined = intent.status == "requires_payment_method"
        # An Indian card isn't charged until its holder has had a day's notice.
        is_on_notice = (
            intent.status == "processing" and method_named(intent.method or "").needs_mandate
        )
        return {
            **_common("payment_intent", intent),
            "amount_received": intent.amount_minor if intent.status == "succeeded" else 0,
            "customer": intent.customer,
            "description": intent.description,
            "last_payment_error": _decline_json(latest) if latest and declined else None,
            "latest_charge": None if is_on_notice else intent.latest_charge,
            "metadata": intent.metadata,
            "payment_method": intent.method,
            "payment_method_types": intent.method_types,
        }


def _page(oldest_first: Sequence[Listed], call: Call, show: Callable[[Listed], Json]) -> Json:
    params = call.params
    limit = params.positive("limit") if "limit" in params.plain else 10
    if limit > 100:
        raise invalid("parameter_invalid_integer", "The limit must be between 1 and 100.")
    backwards = "ending_before" in params.plain
    rows = list(oldest_first if backwards else reversed(oldest_first))
    if cursor := params.plain.get("ending_before" if backwards else "starting_after"):
        ids = [row.id for row in rows]
        if cursor not in ids:
            raise invalid("resource_missing", f"No such object: '{cursor}'")
        rows = rows[ids.index(cursor) + 1 :]
    first, last = params.created_between()
    rows = [row for row in rows if first <= row.at < last + 1]
    data = [show(row) for row in rows[:limit]]
    return {
        "object": "list",
        "url": call.path,
        "has_more": len(rows) > limit,
        "data": data[::-1] if backwards else data,
    }


def _customer_json(customer: Customer, call: Call) -> Json:
    details = dict(customer.details)
    tax_id = details.pop("tax_id", None)
    tax_ids = details.pop("tax_ids", [{"type": "gb_vat", "value": tax_id}] if tax_id else [])
    if "data.tax_ids" in call.params.nested.get("expand", {}).values():
        details["tax_ids"] = tax_ids if isinstance(tax_ids, dict) else {"data": tax_ids}
    settings = {"default_payment_method": customer.default_method}
    return {"id": customer.id, "object": "customer", "invoice_settings": settings, **details}


def _method_json(name: str) -> Json:
    method = method_named(name)
    card = {
        "country": "IN" if method.needs_mandate else "US",
        "exp_month": 12,
        "exp_year": 2020 if method.decline_code == "expired_card" else 2099,
    }
    return {"id": name, "type": method.type, "card": card if method.type == "card" else None}


def _decline_json(charge: Charge) -> Json:
    reason = charge.decline_code or "generic_decline"
    return {
        "type": "card_error",
        "code": reason if reason in _CODES_OF_THEIR_OWN else "card_declined",
        "decline_code": reason,
        "message": _DECLINE_MESSAGES.get(reason, "Your card was declined."),
        "charge": charge.id,
    }


def _refund_json(refund: Refund) -> Json:
    return {
        **_common("refund", refund),
        "failure_reason": "expired_or_canceled_card" if refund.status == "failed" else None,
        "metadata": refund.metadata,
        "payment_intent": refund.intent,
    }


def _dispute_json(dispute: Dispute) -> Json:
    signs = (
        []
        if dispute.status.startswith("warning_")
        else [-1, 1]
        if dispute.status == "won"
        else [-1]
    )
    return {
        **_common("dispute", dispute),
        "balance_transactions": [
            {"amount": sign * dispute.amount_minor, "currency": dispute.currency.lower()}
            for sign in signs
        ],
        "payment_intent": dispute.intent,
        "reason": dispute.reason,
    }


def _common(name: str, record: Intent | Refund | Dispute) -> Json:
    return {
        "id": record.id,
        "object": name,
        "amount": record.amount_minor,
        "created": int(record.at),
        "currency": record.currency.lower(),
        "livemode": False,
        "status": record.status,
    }
