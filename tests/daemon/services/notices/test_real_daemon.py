import re
import signal
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from tests.support.daemon import wait_until
from tests.support.receivers import SECRET, WebServer

MANUAL = Path(__file__).parents[4] / "docs/reference/notices.md"


def test_notices_pass_a_hanging_destination_and_survive_a_kill(start_daemon, web, smtp, serve):
    hanging = serve(WebServer())
    hanging.awake.clear()
    hooks = [hanging.config(name="slow", timeout="1h"), web.config()]
    notices = {"warning": 0, "webhooks": hooks, "email": smtp.config(domain="lab.test")}
    daemon = start_daemon({"auth": "tokens", "notices": notices})
    lease = daemon.rpc.create_lease({"start": "now", "duration": "1h"})
    daemon.wait_for(lease, "Active")
    daemon.rpc.cancel_lease(lease)
    wait_until(lambda: daemon.log.count(": delivered") == 4 and hanging.posts)
    assert web.heard == [(lease, "started"), (lease, "cancelled")]
    assert smtp.heard == [("op@lab.test", "Lease 1 has started"), ("op@lab.test", "Lease 1 is cancelled")]

    daemon.restart()
    wait_until(lambda: len(hanging.posts) == 2)
    assert daemon.kill(signal.SIGTERM) == 0  # without waiting for the answer
    hanging.awake.set()
    daemon.start()
    wait_until(lambda: len(hanging.posts) == 4)
    started, cancelled = (post.headers["webhook-id"] for post in web.posts[:2])
    assert [post.headers["webhook-id"] for post in hanging.posts] == [started] * 3 + [cancelled]
    assert not re.search(f"hush|{SECRET[6:20]}|Traceback", daemon.log)


def test_a_destination_added_by_sighup_gets_signatures_that_verify(start_daemon, web):
    daemon = start_daemon()
    (daemon.folder / "secret").write_text(f"{SECRET}\r\n")
    assert "not reloaded" in daemon.reload(notices={"webhooks": [{"url": web.url, "secret_file": "none"}]})
    daemon.reload(notices={"webhooks": [{"url": web.url, "secret_file": "secret"}]})
    daemon.rpc.create_lease({"start": "now", "duration": "1h", "name": "año"})
    _, headers, body = wait_until(lambda: web.posts)[0]
    assert Webhook(SECRET).verify(body, headers)["data"]["name"] == "año"

    manual = {}
    exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], manual)
    assert manual["verify"](SECRET, headers, body)["type"] == "lease.started"
    with pytest.raises(ValueError, match="signature"):
        manual["verify"](SECRET, headers, body + b" ")
