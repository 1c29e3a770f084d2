from contextlib import closing

import psycopg
import pytest

from haizea_rm.model.errors import HaizeaError, InputError
from haizea_rm.model.lease import Lease
from haizea_rm.model.settings.database import DatabaseUrl
from haizea_rm.store import election
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.database.transactions import AwayError
from haizea_rm.store.election import Election, Term
from haizea_rm.store.store import Store
from tests.support.leases import PLAIN
from tests.support.postgresql import PASSWORD


def named_leader(state, name):
    """A term whose daemon never learns that it has ended."""
    with psycopg.connect(state.with_secrets) as connection:
        connection.execute("UPDATE leader SET term = %s", [name])
    term = Term(state, name)
    term.confirmed(float("inf"))
    return term


def test_the_server_itself_refuses_a_former_leaders_writes(state):
    Election(state)
    with named_leader(state, "old").open() as old:
        former = Store(old)
        former.save([Lease(1, PLAIN, 0)])
        with named_leader(state, "new").open() as new:
            for message in "cannot be written", "another daemon has taken over":
                with pytest.raises(AwayError, match=message):
                    former.save([Lease(2, PLAIN, 0)])
            assert Store(new).load() == former.recall() == [Lease(1, PLAIN, 0)]


def test_one_that_slept_into_an_outage_answers_nothing(state, monkeypatch):
    watchful, sleepy = Term(state, "a"), Term(state, "b")
    watchful.unconfirmed("refused")
    with monkeypatch.context() as patch:
        patch.setattr(election, "SILENCE", 0)
        sleepy.unconfirmed("refused")
    sleepy.unconfirmed("refused")
    assert (watchful.may_answer(), sleepy.may_answer()) == (True, False)


def test_commits_are_durable_whatever_the_servers_default(state, server):
    server.sql("ALTER ROLE haizea SET synchronous_commit = off")
    try:
        with open_state(state) as connection:
            assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"
    finally:
        server.sql("ALTER ROLE haizea RESET synchronous_commit")


def test_another_programs_database_is_refused(state):
    with psycopg.connect(state.with_secrets) as connection:
        connection.execute("CREATE TABLE orders (id int)")
    with pytest.raises(InputError, match="another program's database"):
        Election(state)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://haizea:{password}x@/postgres?host={folder}&port=5432",
        "postgresql://haizea:{password}%zz@/postgres?host={folder}&port=5432",
        "postgresql://haizea@/missing?host={folder}&port=5432&password={password}",
        "postgresql://haizea@/postgres?host={folder}&port=5432&pasword={password}",
    ],
)
def test_no_refusal_shows_the_password(server, url):
    with (
        pytest.raises(HaizeaError, match="postgresql://haizea@/") as refusal,
        closing(Election(DatabaseUrl(url.format(password=PASSWORD, folder=server.folder)))),
    ):
        pass
    assert PASSWORD not in str(refusal.value)
