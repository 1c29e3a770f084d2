from tests.crash.trial import crash_test


def test_a_few_kills_lose_nothing(tmp_path):
    counts = crash_test(tmp_path, kills=4, seed=1, timed=False)
    assert counts["kills"] == 4
    assert all(counts[work] for work in ("create_lease", "update_lease", "cancel_lease", "start", "stop"))
    assert all(counts[upset] for upset in ("silences", "reloads"))
    assert counts["steps undone"] + counts["steps that stay"]
