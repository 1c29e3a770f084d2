import logging
import xmlrpc.client
from datetime import UTC

import pytest

from haizea_rm.daemon.http.xmlrpc import wire
from haizea_rm.daemon.runtime.logs import LineFormatter
from haizea_rm.model.errors import InputError


def call(value):
    params = f"<params><param><value>{value}</value></param></params>"
    return f"<methodCall><methodName>m</methodName>{params}</methodCall>"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "not valid XML-RPC"),
        ('{"method": "test_func"}', "not valid XML-RPC"),
        ("<html/>", "not valid XML-RPC"),
        ("<methodResponse><params/></methodResponse>", "no methodName"),
        ('<?xml version="1.0" encoding="klingon"?><methodCall/>', "not valid XML-RPC"),
        (call("<int>many</int>"), "many"),
        (call("<boolean>2</boolean>"), "boolean"),
        (call("<struct><member><name>alone</name></member></struct>"), "not valid XML-RPC"),
        (call("<array><data><value>" * 30 + "</value></data></array>" * 30), "nested"),
        ('<!DOCTYPE m [<!ENTITY a "b">]>' + call("&a;"), "entities"),
    ],
)
def test_what_is_not_a_call_is_refused(body, cause):
    with pytest.raises(InputError, match=cause):
        wire.decode_call(body.encode())


def test_any_text_and_number_reaches_the_client():
    (result,), _ = xmlrpc.client.loads(wire.response([2**40, None, "<a>&\r\né", "\x1b[0m\udc80"]))
    assert result == [2**40, None, "<a>&\r\né", "\ufffd[0m\ufffd"]


def test_text_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "é\n\x1b[2J", "levelname": "INFO", "created": 0})
    assert LineFormatter(UTC).format(record) == r"1970-01-01T00:00:00.000+00:00 INFO é\n\x1b[2J"
