import pytest

from haizea_rm.model.errors import ConflictError, InputError, NotFoundError
from haizea_rm.store.opening import open_state
from haizea_rm.store.users import User, Users


@pytest.fixture
def users(tmp_path):
    with open_state(tmp_path / "state.db") as connection:
        yield Users(connection)


def test_a_token_proves_only_its_user_and_is_not_stored(users, tmp_path):
    ana, ben = users.add(" Ana ", admin=True), users.add("ben", admin=False)
    assert users.authenticate("ANA", ana) == User("ana", admin=True)
    wrong = [("ana", ben), ("ana", ana[:-1]), ("ana", ""), ("eve", ana), ("", "")]
    assert [users.authenticate(*attempt) for attempt in wrong] == [None] * len(wrong)
    assert not any(ana.encode() in file.read_bytes() for file in tmp_path.iterdir())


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
