"""Idempotency keys, honoured and then forgotten, whatever the receiver itself does with them."""

from collections import defaultdict
from dataclasses import replace
from threading import Lock
from uuid import uuid4

from settlement.extras.crashtest.harness.messages import Deliver, Reply, Request, header


class Keys:
    def __init__(self, key_header: str) -> None:
        self._header = key_header
        self._replies: dict[tuple[str, ...], Reply] = {}
        self._locks: dict[tuple[str, ...], Lock] = defaultdict(Lock)
        self._aliases: dict[str, str] = {}
        """What the receiver is shown for each key: itself, until it is forgotten."""

    def deliver(self, request: Request, deliver: Deliver) -> Reply:
        """Deliver the request, or replay the reply that its key has had at this path."""
        key = header(request.headers, self._header)
        if not key or request.method in ("GET", "HEAD"):
            return deliver(request)
        alias = self._aliases.setdefault(key, key)
        scope = (request.service, request.method, request.path, alias)
        with self._locks[scope]:
            if saved := self._replies.get(scope):
                return replace(saved, headers=(("Idempotent-Replayed", "true"), *saved.headers))
            reply = deliver(request.with_header(self._header, alias))
            if reply.succeeded:
                self._replies[scope] = reply
            return reply

    def forget(self) -> None:
        """Make every key so far a new one, both here and to the receiver."""
        self._aliases = {key: str(uuid4()) for key in list(self._aliases)}
