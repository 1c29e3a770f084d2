import pytest


@pytest.mark.parametrize(
    ("request_line", "status", "allowed"),
    [
        ("GET /hosts/h1/", 200, None),
        ("HEAD /queue", 200, None),
        ("GET //hosts", 404, None),
        ("GET //health", 404, None),
        ("GET /hosts//h1", 404, None),
        ("GET /RPC2/", 404, None),
        ("GET /leases/1234567890123456789", 404, None),
        ("OPTIONS *", 404, None),
        ("GET /1.0", 405, "POST"),
        ("GET /1.0/", 405, "POST"),
        ("PUT /", 405, "POST"),
        ("POST /metrics", 405, "GET, HEAD"),
        ("POST /queue", 405, "GET, HEAD"),
        ("GET /sign-out", 405, "POST"),
        ("post /book", 405, "GET, HEAD, POST"),
    ],
)
def test_only_the_listed_addresses_and_methods_are_served(anyone, request_line, status, allowed):
    reply = anyone.send(*request_line.split(), b"", {})
    assert (reply.status, reply.getheader("Allow"), reply.getheader("Server")) == (status, allowed, None)
