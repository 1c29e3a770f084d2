import re
import xmlrpc.client
from contextlib import contextmanager

import pytest


@contextmanager
def fault(code, pattern=""):
    """The block must end in an XML-RPC fault with this code, in whose message `pattern` is found."""
    with pytest.raises(xmlrpc.client.Fault) as caught:
        yield
    assert caught.value.faultCode == code, caught.value
    assert re.search(pattern, caught.value.faultString), caught.value
