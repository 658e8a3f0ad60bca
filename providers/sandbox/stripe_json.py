"""Records as Stripe's API shows them."""

from providers.sandbox.records import Charge, Dispute, Intent, Refund

Json = dict[str, object]

_DECLINE_MESSAGES = {
    "authentication_required": "Your card was declined. This transaction requires authentication.",
    "debit_not_authorized": "The customer has told their bank that this payment was unauthorised.",
    "expired_card": "Your card has expired.",
    "insufficient_funds": "Your card has insufficient funds.",
}
_CODES_OF_THEIR_OWN = ("authentication_required", "debit_not_authorized", "expired_card")


def decline_json(charge: Charge) -> Json:
    reason = charge.decline_code or "generic_decline"
    return {
        "type": "card_error",
        "code": reason if reason in _CODES_OF_THEIR_OWN else "card_declined",
        "decline_code": reason,
        "message": _DECLINE_MESSAGES.get(reason, "Your card was declined."),
        "charge": charge.id,
    }


def intent_json(intent: Intent, latest: Charge | None) -> Json:
    declined = intent.status == "requires_payment_method"
    return {
        **_common("payment_intent", intent),
        "amount_received": intent.amount_minor if intent.status == "succeeded" else 0,
        "customer": intent.customer,
        "description": intent.description,
        "last_payment_error": decline_json(latest) if latest and declined else None,
        "latest_charge": intent.latest_charge,
        "metadata": intent.metadata,
        "payment_method": intent.method,
        "payment_method_types": intent.method_types,
    }


def refund_json(refund: Refund) -> Json:
    return {
        **_common("refund", refund),
        "failure_reason": "expired_or_canceled_card" if refund.status == "failed" else None,
        "metadata": refund.metadata,
        "payment_intent": refund.intent,
    }


def dispute_json(dispute: Dispute) -> Json:
    return {
        **_common("dispute", dispute),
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
