"""Who may come in, and what a request must show before any page sees it."""

import hmac
import re
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from settlement.errors import SettlementError

TOKEN_VARIABLE = "SETTLEMENT_DASHBOARD_TOKEN"
TOKEN_HEADER = "X-Settlement-Token"
_COOKIE = "settlement"


@dataclass(frozen=True)
class Access:
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)
    public_host: str | None = None
    """The name that people reach a proxy by, over HTTPS."""
    user_header: str | None = None
    """Where that proxy says who has signed in."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{32,200}", self.token):
            raise SettlementError(
                f"{TOKEN_VARIABLE} must be 32 to 200 letters, digits, - or _. "
                "To make one, run: openssl rand -hex 32"
            )
        if self.public_host and not re.fullmatch(r"[A-Za-z0-9.-]+(:[0-9]+)?", self.public_host):
            raise SettlementError(
                f"--public-host is {self.public_host!r}. Give only the host name, like "
                "billing.example.com."
            )
        if self.user_header and not re.fullmatch(r"[A-Za-z0-9-]+", self.user_header):
            raise SettlementError(
                f"--user-header is {self.user_header!r}. Give a header's name, like "
                "X-Forwarded-Email."
            )


class Gate:
    """Each check raises an HTTPException whose words the error page shows."""

    def __init__(self, access: Access, port: int) -> None:
        self._access = access
        # Browsers send a host's cookies to all of its ports. So ours belongs to a name for loopback
        # that no other server on this machine can guess, and is set under no other.
        self._private_host = f"{secrets.token_hex(8)}.localhost:{port}"
        self.address = f"http://{self._private_host}/?token={access.token}"
        hosts = (self._private_host, f"127.0.0.1:{port}", f"localhost:{port}")
        self._origins = {host: f"http://{host}" for host in hosts}
        if public := access.public_host:
            self._origins[public.lower()] = f"https://{public.lower()}"

    def check_host(self, request: Request) -> None:
        """Another site can point its own name at loopback, but can't make a browser send ours."""
        if _host(request) not in self._origins:
            raise HTTPException(
                421,
                "The dashboard doesn't answer to this host name. Open the address that it "
                "printed. Behind a proxy, start it with --public-host.",
            )

    def trade_token(self, request: Request) -> Response | None:
        """Swap the printed token for a cookie, and take it out of the address bar."""
        if request.method != "GET" or not _same(
            request.query_params.get("token"), self._access.token
        ):
            return None
        origin = self._origins[_host(request)]
        if origin.startswith("http:") and _host(request) != self._private_host:
            return RedirectResponse(request.url.replace(netloc=self._private_host), 303)
        rest = [each for each in request.query_params.multi_items() if each[0] != "token"]
        response = RedirectResponse(
            f"{origin}{request.scope['path']}{'?' if rest else ''}{urlencode(rest)}", 303
        )
        response.set_cookie(
            _COOKIE, self._sign("cookie"), httponly=True, secure=origin.startswith("https")
        )
        return response

    def check_token(self, request: Request) -> None:
        if not (
            _same(request.cookies.get(_COOKIE), self._sign("cookie"))
            or _same(request.headers.get(TOKEN_HEADER), self._access.token)
        ):
            raise HTTPException(
                401,
                "Open the whole address that `settlement dashboard` printed, with its token. "
                "If the dashboard has been restarted, it printed a new one.",
            )

    def signed_in(self, request: Request) -> str | None:
        """Whom the proxy vouches for, or None if people give their own names."""
        if not (header := self._access.user_header):
            return None
        names = request.headers.getlist(header)
        if len(names) != 1 or not names[0].strip():
            raise HTTPException(
                401,
                f"The sign-in proxy must say who you are in exactly one {header} header. "
                "Sign in again, or tell whoever runs it.",
            )
        return names[0].encode("latin-1").decode(errors="replace")

    def form_key(self, request: Request) -> str:
        """Goes in every form. It can't be worked out from the cookie, or from another person's."""
        return self._sign(f"form {self.signed_in(request)}")

    def check_form(self, request: Request, key: str) -> None:
        origin = request.headers.get("origin")
        if origin not in (None, *self._origins.values()) or not _same(key, self.form_key(request)):
            raise HTTPException(
                403,
                "That form didn't come from this dashboard, or it has been restarted since. "
                "Nothing was changed. Open the page afresh and try again.",
            )

    def _sign(self, purpose: str) -> str:
        return hmac.new(self._access.token.encode(), purpose.encode(), "sha256").hexdigest()


def _host(request: Request) -> str:
    return request.headers.get("host", "").lower()


def _same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(), expected.encode())
