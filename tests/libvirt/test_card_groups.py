from haizea_rm.drivers.libvirt.card_groups import PREFIX, Census, Member
from haizea_rm.drivers.libvirt.isolation.rules import peers_filter, peers_in

OLD = "52:54:00:12:34:56"


def new_census(changes=None):
    return Census("site", lambda: changes.append(True) if changes is not None else None)


def test_no_two_groups_share_a_block_and_no_two_cards_an_address():
    """There are so many that their hashes collide."""
    census = new_census()
    blocks = {census.admit("a", (number, 1), f"user{number}", [""])[0][:11] for number in range(1000)}
    macs = {mac for number in range(500) for mac in census.admit("b", (1000, number), "user0", ["", ""])}
    assert (len(blocks), len(macs)) == (1000, 1000)
    assert {mac[:11] for mac in macs} == {census.peers("user0").block}
    assert census.peers("user0").others == set()


def test_after_a_restart_a_group_keeps_the_block_of_its_cards():
    census = new_census()
    census.count("a", {(1, 1): Member("ana", (f"{PREFIX}:00:07:00:01",))}, ())
    assert census.admit("b", (2, 1), "ana", [""])[0].startswith(f"{PREFIX}:00:07")


def test_a_silent_host_that_returns_with_another_group_in_a_block_is_told_apart():
    changes = []
    census = new_census(changes)
    (anas,) = census.admit("a", (2, 1), "ana", [""])
    bobs = f"{anas[:11]}:00:01"
    assert not changes
    census.count("b", {(1, 1): Member("bob", (bobs,))}, ())
    assert changes
    assert census.peers("ana") == (anas[:11], set(), {bobs})
    assert census.peers("bob").own == {bobs}
    assert census.peers("bob").block != anas[:11]


def test_a_card_outside_the_blocks_is_listed_while_any_host_has_it():
    census = new_census()
    census.count("a", {(1, 1): Member("ana", (OLD,))}, ())
    assert census.admit("b", (1, 1), "ana", [OLD]) == (OLD,)
    census.count("a", {}, [(1, 1)])
    assert not census.covers(["a", "b"])
    assert (census.peers("ana").own, census.peers("bob").others) == ({OLD}, {OLD})
    for group in ("ana", "bob"):
        assert peers_in(peers_filter("name", census.peers(group))) == census.peers(group)
    census.count("b", {}, [(1, 1)])
    assert census.covers(["a", "b"])
    assert census.peers("bob").others == set()
