"""XML-RPC documents to values and back."""

import html
import re
import xmlrpc.client
from collections.abc import Callable
from typing import Any, NamedTuple

from defusedxml import DefusedXmlException
from defusedxml.xmlrpc import DefusedExpatParser

from haizea_rm.model.errors import HaizeaError, InputError

MAX_NESTING = 64  # XML elements; a multicall of requests with roles needs 25

_HEAD, _TAIL = '<?xml version="1.0"?>\n<methodResponse>', "</methodResponse>\n"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Encoded(NamedTuple):
    """A value that is XML already."""

    xml: str


class _Reader(xmlrpc.client.Unmarshaller):
    depth = 0

    def start(self, tag: str, attrs: dict[str, str]) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(f"the request's XML is nested more than {MAX_NESTING} elements deep")
        super().start(tag, attrs)

    def end(self, tag: str) -> Any:
        self.depth -= 1
        return super().end(tag)


class _Writer(xmlrpc.client.Marshaller):
    def _integer(self, value: int, write: Callable[[str], object]) -> None:
        tag = "int" if xmlrpc.client.MININT <= value <= xmlrpc.client.MAXINT else "i8"
        write(f"<value><{tag}>{value}</{tag}></value>")

    def _text(self, value: str, write: Callable[[str], object]) -> None:
        # A parser would refuse a control character, and read a carriage return as a line feed.
        text = _NOT_XML.sub("\ufffd", html.escape(value, quote=False)).replace("\r", "&#13;")
        write(f"<value><string>{text}</string></value>")

    def _encoded(self, value: Encoded, write: Callable[[str], object]) -> None:
        write(value.xml)

    dispatch = xmlrpc.client.Marshaller.dispatch | {int: _integer, str: _text, Encoded: _encoded}  # type: ignore[assignment]


def decode_call(body: bytes) -> tuple[str, tuple[object, ...]]:
    reader = _Reader()
    try:
        parser = DefusedExpatParser(reader, forbid_dtd=True)
        parser.feed(body)
        parser.close()
        arguments = reader.close()
    except InputError:
        raise
    except DefusedXmlException:
        raise InputError("the request's XML may not have a DOCTYPE or entities") from None
    except Exception as error:  # the reader checks nothing, and trips over bad values in many ways
        raise InputError(f"the request is not valid XML-RPC: {str(error)[:200]}") from None
    if (method := reader.getmethodname()) is None:
        raise InputError("the request is not valid XML-RPC: it has no methodName")
    return method, arguments


def encode(value: object) -> Encoded:
    return Encoded(_xml(value))


def encode_fault(error: HaizeaError) -> Encoded:
    return encode({"faultCode": error.code, "faultString": str(error)})


def response(result: object) -> bytes:
    return _xml(result, f"{_HEAD}<params><param>", f"</param></params>{_TAIL}").encode()


def fault_response(error: HaizeaError) -> bytes:
    return _xml(encode_fault(error), f"{_HEAD}<fault>", f"</fault>{_TAIL}").encode()


def _xml(value: object, before: str = "", after: str = "") -> str:
    """Joined only once: an answer may be tens of megabytes."""
    parts = [before]
    _Writer.dispatch[type(value)](_Writer(allow_none=True), value, parts.append)  # type: ignore[operator]
    return "".join([*parts, after])
