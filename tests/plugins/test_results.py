import pytest

from haizea_rm.model.settings.plugins import Kind
from haizea_rm.plugins.messages import PluginError
from haizea_rm.plugins.results import checked, literal

IDS = {"a": 1, "b": 2}


def read(kind, text):
    return checked(Kind(kind), literal(Kind(kind), text.encode()), IDS)


@pytest.mark.parametrize(
    ("kind", "text", "result"),
    [
        ("filter", "['b', 'a', 'b']\n", 0b110),
        ("filter", '("a",)', 0b10),
        ("filter", "[('a')]", 0b10),
        ("filter", "[]", 0),
        ("filter", "['a', 'gone']", 0b10),
        ("score", "[('a', 4), ('b', -1.5), ('gone', 0)]", {1: 4, 2: -1.5}),
        ("score", "{'b': 1}", {2: 1}),
        ("admit", "True", None),
        ("admit", "'not\\x00 today'", "not? today"),
        ("preempt", "3", 3),
        ("balance", "('7.2', ['b', 'a'])", (7, 2, [2, 1])),
        ("balance", "(7, ['b'])", (7, 0, [2])),
        ("balance", "('', [])", None),
    ],
)
def test_results(kind, text, result):
    assert read(kind, text) == result


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *(
            ("filter", text)
            for text in ["", "None", "5", "'ab'", "[1]", "['gone']", "debug\n['a']", "[" * 9999]
        ),
        *(("score", f"[('a', {cost})]") for cost in ["'1'", "NaN", "1e999", "True", "None", "9" * 400]),
        *(("score", text) for text in ["['a']", "['ab']", "[('a', 1), ('a', 2)]", "[(['a'], 1)]"]),
        *(("admit", text) for text in ["None", "1", "''", "[]"]),
        ("preempt", "'high'"),
        *(("balance", text) for text in ["7.1 ['a']", "('7.1', 'a')", "('x', ['a'])", "5"]),
    ],
)
def test_rubbish(kind, text):
    with pytest.raises(PluginError):
        read(kind, text)
