"""A lease's `user_data` leaves the bytes of the state when the lease ends."""

import random
import re
import sqlite3
from contextlib import closing

from haizea_rm.model.lease import Lease
from haizea_rm.model.states import State
from haizea_rm.store.backups import back_up
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.store import Store
from tests.support.daemon import wait_until
from tests.support.leases import PLAIN


def secrets_in(folder):
    files = filter(lambda file: file.is_file(), folder.iterdir())
    return {int(number) for file in files for number in re.findall(rb"<pw(\d+)>", file.read_bytes())}


def test_no_copy_stays_however_the_rows_have_moved(state, tmp_path):
    dice, live = random.Random(1), {}
    with open_state(state) as connection:
        store = Store(connection)
        for number in range(1, 400):
            text = f"<pw{number}>" * dice.choice([2, 30, 300, 1500])
            live[number] = Lease(number, PLAIN._replace(user_data=text), 0)
            changed = [live[number]]
            if dice.random() < 0.7 and (other := dice.choice(list(live))) != number:
                live[other].state = State.DONE
                changed.append(live.pop(other))
            store.save(changed)
        store.finish_erasing()
        back_up(state, tmp_path / "backup.db")
        assert secrets_in(tmp_path) == live.keys()
        assert store.load() == list(live.values())


def test_a_reader_puts_it_off_but_holds_nothing_up(state, tmp_path):
    with open_state(state) as connection, closing(sqlite3.connect(state)) as reader:
        store = Store(connection)
        store.save([lease := Lease(1, PLAIN._replace(user_data="<pw1>"), 0)])
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM leases").fetchall()
        lease.state = State.CANCELLED
        store.save([lease])
        store.finish_erasing()
        reader.rollback()
        store.finish_erasing()
        assert (secrets_in(tmp_path), store.get(1).request.user_data) == (set(), "")


def test_a_daemon_erases_it(start_daemon):
    daemon = start_daemon()
    for number in 1, 2:
        daemon.rpc.create_lease({"start": "now", "duration": "1h", "user_data": f"#!/bin/sh\n<pw{number}>"})
    daemon.rpc.cancel_lease(1)
    wait_until(lambda: secrets_in(daemon.folder) == {2})
    daemon.restart()
    assert [daemon.rpc.get_lease(number)["user_data"] for number in (1, 2)] == ["", "#!/bin/sh\n<pw2>"]
