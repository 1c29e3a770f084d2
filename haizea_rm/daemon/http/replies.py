"""Answers whose body is ready."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from twisted.web.http import Request
from twisted.web.resource import Resource

TEXT = "text/plain; charset=utf-8"
XML = "text/xml; charset=utf-8"


class Reply(Resource):
    def __init__(
        self, status: HTTPStatus, body: bytes, content_type: str = TEXT, headers: Mapping[str, str] = {}
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.status, self.body = status, body
        self._content_type, self._headers = content_type, headers

    def render(self, request: Request) -> bytes:
        request.setResponseCode(self.status)
        set_content_type(request, self._content_type)
        set_headers(request, self._headers)
        if request.method != b"HEAD":
            return self.body
        set_headers(request, {"Content-Length": str(len(self.body))})
        return b""


def set_headers(request: Request, headers: Mapping[str, str]) -> None:
    for name, value in headers.items():
        request.responseHeaders.setRawHeaders(name, [value])


def set_content_type(request: Request, content_type: str) -> None:
    set_headers(request, {"Content-Type": content_type, "X-Content-Type-Options": "nosniff"})


def refusal(status: HTTPStatus, text: str, headers: Mapping[str, str] = {}) -> Reply:
    return Reply(status, f"{text}\n".encode(), headers=headers)


def json_reply(value: object, status: HTTPStatus = HTTPStatus.OK) -> Reply:
    return Reply(status, f"{json.dumps(value)}\n".encode(), "application/json")
