"""The built-in HTTP receiver, which accepts anything and can be asked what it has."""

from secrets import token_hex
from urllib.parse import unquote

from settlement.extras.crashtest.harness.messages import Reply, Request, header, leaves


class Receiver:
    def __init__(self, key_header: str) -> None:
        self._key_header = key_header
        self._records: list[tuple[str, dict[str, object]]] = []

    def deliver(self, request: Request) -> Reply:
        path = unquote(request.path).rstrip("/")
        if request.method in ("GET", "HEAD"):
            return Reply.of_json(200, self._find(path, request.query))
        key = header(request.headers, self._key_header)
        record = {"id": f"id_{token_hex(8)}", "idempotency_key": key}
        stored = {**record, **request.query, **request.content}
        self._records.append((path, stored))
        return Reply.of_json(200, stored)

    def _find(self, path: str, query: dict[str, str]) -> list[dict[str, object]]:
        found = [
            (record, dict(leaves(record)))
            for sent_to, record in self._records
            if path in ("", sent_to, f"{sent_to}/{record['id']}")
        ]
        # A parameter that names no field, like `limit`, filters nothing.
        wanted = {
            name: value
            for name, value in query.items()
            if any(name in fields for _, fields in found)
        }
        return [record for record, fields in found if wanted.items() <= fields.items()]
