import xmlrpc.client
from contextlib import contextmanager

import pytest


@contextmanager
def fault(code, text=""):
    """The block must end in an XML-RPC fault with this code, whose message holds `text`."""
    with pytest.raises(xmlrpc.client.Fault) as caught:
        yield
    assert (caught.value.faultCode, text in caught.value.faultString) == (code, True), caught.value
