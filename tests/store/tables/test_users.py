import pytest

from haizea_rm.model.errors import ConflictError, InputError, NotFoundError
from haizea_rm.model.lease import Lease
from haizea_rm.model.states import State
from haizea_rm.store.database import schema
from haizea_rm.store.database.opening import open_state
from haizea_rm.store.store import Store
from haizea_rm.store.tables.sessions import Purpose, Sessions
from haizea_rm.store.tables.users import User, Users
from tests.support.pool import immediate


@pytest.fixture
def users(state):
    with open_state(state) as connection:
        yield Users(connection)


def test_a_token_proves_only_its_user_and_is_not_stored(users):
    ana, ben = users.add(" Ana ", admin=True), users.add("ben", admin=False)
    assert users.authenticate("ANA", ana) == User("ana", admin=True)
    wrong = [("ana", ben), ("ana", ana[:-1]), ("ana", ""), ("eve", ana), ("", "")]
    assert [users.authenticate(*attempt) for attempt in wrong] == [None] * len(wrong)
    assert ana not in str(users._connection.execute(schema.users.select()).all())


def test_what_another_process_changes_holds_at_once(users, state):
    assert users.all() == []
    with open_state(state, alone=False) as connection:
        token = Users(connection).add("ana", admin=False)
        assert users.authenticate("ana", token)
        Users(connection).remove("ana")
        assert not users.authenticate("ana", token)


def test_a_pass_dies_with_its_holders_token(users):
    users.add("ana", admin=False)
    sessions = Sessions(users._connection)
    secret = sessions.issue(Purpose.SESSION, "ana", 10, 20)
    assert [sessions.holder(Purpose.SESSION, secret, now) for now in (19, 20)] == [User("ana", False), None]
    users.remove("ana")
    assert sessions.holder(Purpose.SESSION, secret, 19) is None


@pytest.mark.parametrize("name", ["", "a:b", "a b", "-a", "a@b", "zoë", "a" * 65, "a\nb"])
def test_a_name_must_fit_in_a_url(users, name):
    with pytest.raises(InputError, match="cannot be a user's name"):
        users.add(name, admin=False)


def test_a_user_is_added_once_and_removed_once(users):
    users.add("ana", admin=False)
    with pytest.raises(ConflictError, match="already"):
        users.add("Ana", admin=True)
    users.remove("Ana")
    with pytest.raises(NotFoundError):
        users.remove("ana")
    assert users.all() == []


def test_a_renewed_token_replaces_the_old_one_and_keeps_the_role(users):
    old = users.add("ana", admin=True)
    new = users.renew(" Ana")
    assert [users.authenticate("ana", token) for token in (old, new)] == [None, User("ana", admin=True)]
    with pytest.raises(NotFoundError):
        users.renew("ben")


def test_a_new_person_does_not_inherit_a_removed_users_leases(users):
    users.add("ana", admin=False)
    Store(users._connection).save([Lease(1, immediate(owner="ana"), 0, State.QUEUED)])
    users.remove("ana")
    with pytest.raises(ConflictError, match="still owns leases"):
        users.add("Ana", admin=False)
    assert users.authenticate("ana", users.add("ana", admin=False, returning=True))


def test_a_damaged_user_cannot_sign_in_until_added_again(users):
    token = users.add("ana", admin=False)
    with users._connection.begin():
        users._connection.execute(schema.users.update().values(admin=True))
    assert users.authenticate("ana", token) is None
    assert users.authenticate("ana", users.add("ana", admin=False)) == User("ana", admin=False)
