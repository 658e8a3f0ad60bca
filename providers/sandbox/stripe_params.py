"""The parameters that the sandbox takes. Like Stripe, it refuses any other."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

_PAGING = {"created", "ending_before", "limit", "starting_after"}
_CONFIRMING = {
    "allowed_payment_method_types",
    "error_on_requires_action",
    "mandate",
    "off_session",
    "payment_method",
}
ACCEPTED: dict[str, set[str]] = {
    "create": _CONFIRMING
    | {"amount", "confirm", "currency", "customer", "description", "metadata"},
    "confirm": _CONFIRMING,
    "cancel": {"cancellation_reason"},
    "fetch": set(),
    "refund": {"amount", "metadata", "payment_intent", "reason"},
    "list": _PAGING | {"customer"},
    "list_refunds": _PAGING | {"payment_intent"},
    "balance": set(),
    "list_balance": _PAGING | {"expand"},
    "list_disputes": _PAGING | {"payment_intent"},
    "customer": set(),
    "list_customers": _PAGING | {"expand"},
    "method": set(),
    "list_methods": _PAGING - {"created"},
    "mandate": set(),
}
_NESTED = {"allowed_payment_method_types", "created", "expand", "metadata"}
_CHOICES = {
    "cancellation_reason": ("abandoned", "duplicate", "fraudulent", "requested_by_customer"),
    "confirm": ("true", "false"),
    "error_on_requires_action": ("true", "false"),
    "off_session": ("true", "false", "one_off", "recurring"),
    "reason": ("duplicate", "fraudulent", "requested_by_customer"),
}
_NAME = re.compile(r"(\w+)(?:\[([^\[\]]*)\])?")


class StripeError(Exception):
    """An error reply. It is saved under the key unless the request failed validation."""

    def __init__(
        self, status: int, code: str | None, message: str, *, saved: bool = True, **more: object
    ) -> None:
        super().__init__(message)
        self.status = status
        self.saved = saved
        self.body = {"type": "invalid_request_error", "code": code, "message": message, **more}


def invalid(code: str | None, message: str) -> StripeError:
    return StripeError(400, code, message, saved=False)


@dataclass
class Params:
    plain: dict[str, str] = field(default_factory=dict)
    nested: dict[str, dict[str, str]] = field(default_factory=dict)

    @classmethod
    def parse(cls, accepted: set[str], form: str) -> "Params":
        params = cls()
        for written, value in parse_qsl(form, keep_blank_values=True):
            match = _NAME.fullmatch(written)
            name, inner = match.groups() if match else (written, None)
            if name not in accepted or (inner is not None) != (name in _NESTED):
                raise invalid("parameter_unknown", f"Received unknown parameter: {written}")
            if inner is not None:
                group = params.nested.setdefault(name, {})
                group[inner or str(len(group))] = value
            elif not value:
                raise invalid("parameter_invalid_empty", f"You passed an empty string for {name}.")
            elif name in _CHOICES and value.lower() not in _CHOICES[name]:
                raise invalid(None, f"Invalid {name}: must be one of {', '.join(_CHOICES[name])}")
            else:
                params.plain[name] = value
        return params

    def required(self, name: str) -> str:
        if name not in self.plain:
            raise invalid("parameter_missing", f"Missing required param: {name}.")
        return self.plain[name]

    def positive(self, name: str) -> int:
        value = self.required(name)
        if not re.fullmatch(r"[0-9]{1,18}", value) or int(value) < 1:
            raise invalid("parameter_invalid_integer", f"Invalid positive integer for {name}.")
        return int(value)

    def metadata(self) -> dict[str, str]:
        metadata = self.nested.get("metadata", {})
        if len(metadata) > 50 or any(len(k) > 40 or len(v) > 500 for k, v in metadata.items()):
            raise invalid(
                None, "Metadata can have 50 keys of up to 40 characters, and values of up to 500."
            )
        return {name: value for name, value in metadata.items() if value}

    def created_between(self) -> tuple[int, int]:
        """The first and last whole second that a list's `created` filter lets through."""
        first, last = 0, 2**63
        for bound, value in self.nested.get("created", {}).items():
            if bound not in ("gt", "gte", "lt", "lte") or not re.fullmatch(r"[0-9]{1,18}", value):
                raise invalid(None, f"Invalid timestamp filter: created[{bound}]")
            if bound.startswith("g"):
                first = max(first, int(value) + (bound == "gt"))
            else:
                last = min(last, int(value) - (bound == "lt"))
        return first, last
