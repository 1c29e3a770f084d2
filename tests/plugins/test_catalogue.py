"""Finding plugins, and checking a configuration against them."""

import pytest

from haizea_rm.formats.config.file import parse_config
from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.plugins import Kind, Use
from haizea_rm.plugins import catalogue as catalogues
from haizea_rm.plugins.messages import PluginError
from haizea_rm.plugins.properties import check_arguments, parse_properties
from tests.support.plugins import plugin, write_plugins

GOOD = '''
    print("loading")

    class Base:
        """Not the description."""
        properties_validation = "{size = [0-9]{1,3}, strict = True|False}"

        def do_filter(self, hosts, vm, args):
            """Keeps all."""

    class Both(Base):
        def do_score(self, hosts, vm, args): ...

    class Helper: ...
'''


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    files = {
        "a_exits": "import os\nos._exit(3)",
        "b_python2": "print 'x'",
        "c_raises": "\nimport no_such_library",
        "d_hangs": "import time\ntime.sleep(600)",
        "e_borrows": "from good import Base",
        "good": GOOD,
        "my rules-1": "\ufeff" + plugin("Spaced", "admit", "pass").replace("\n", "\r\n"),
        "twin1": plugin("Twin", "filter", "pass"),
        "twin2": plugin("Twin", "score", "pass") + plugin("Single", "balance", "pass"),
        "twin3": plugin("Again", "score", "pass") * 2,
    }
    write_plugins(folder, **files)
    (folder / "plugins/f_binary.py").write_bytes(b"\xff\xfe\x00")
    return catalogues.discover(parse_config({"plugins": {"timeout": "0.5"}}, folder).plugins)


def test_a_broken_file_spoils_no_other(catalogue):
    listed = [(each["name"], each["kind"], each["description"]) for each in catalogue.listing()["plugins"]]
    assert listed == [
        ("Base", "filter", "Keeps all."),
        ("Both", "filter", "Keeps all."),
        ("Both", "score", ""),
        ("Single", "balance", ""),
        ("Spaced", "admit", ""),
    ]
    assert catalogue.plugins["Base"].source.file == "good.py"


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("a_exits.py", "exited with status 3"),
        ("b_python2.py", "SyntaxError"),
        ("c_raises.py", "No module named 'no_such_library' (c_raises.py, line 2)"),
        ("d_hangs.py", "time limit"),
        ("f_binary.py", "not UTF-8"),
        ("twin1.py", "class Twin: the name is taken twice, in twin1.py and twin2.py"),
        ("twin3.py", "two classes named Again"),
    ],
)
def test_each_failure_has_its_cause(catalogue, file, cause):
    assert cause in dict(catalogue.failures)[file]


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (
            Use(Kind.FILTER, "Twin"),
            "Twin to filter: the name is taken twice, in twin1.py and twin2.py; rename one$",
        ),
        (Use(Kind.FILTER, "base"), "it has Base, Both"),
        (Use(Kind.SCORE, "Base"), "no method do_score, only do_filter"),
        (Use(Kind.FILTER, "Base", (("size", "1234"),)), "size must match"),
        (Use(Kind.FILTER, "Base", (("colour", "red"),)), "no argument 'colour'; it takes size, strict"),
    ],
)
def test_a_configuration_is_checked(catalogue, use, cause):
    with pytest.raises(InputError, match=cause):
        catalogue._replace(settings=catalogue.settings._replace(uses=(use,))).checked()


@pytest.mark.parametrize(
    "text", ["n=[0-9]{1,3};s=True|False", "n=[0-9]{1,3}; s=True|False;", "{n = [0-9]{1,3}, s = True|False}"]
)
def test_both_spellings_of_properties_mean_the_same(text):
    patterns = parse_properties(text)
    assert patterns == {"n": "[0-9]{1,3}", "s": "True|False"}
    with pytest.raises(PluginError, match="must match"):
        check_arguments(patterns, [("s", "Truest")])


@pytest.mark.parametrize("text", ["n", "a b=1", "n=["])
def test_malformed_properties_are_refused(text):
    with pytest.raises(PluginError, match="properties_validation has"):
        parse_properties(text)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"plugins": {"folder": "nowhere"}}, "plugins.folder: cannot read"),
        ({"plugins": {"timeout": "0"}}, "plugins.timeout: expected more than 0"),
        ({"plugins": {"scores": [{"name": "a", "weight": "-1"}]}}, r"plugins.scores\[0\].weight"),
        ({"plugins": {"filters": [{"name": "a", "args": {"b": []}}]}}, r"plugins.filters\[0\].args.b"),
        ({"plugins": {"filter": []}}, "did you mean 'filters'"),
        (
            {"plugins": {"balance": "a"}, "driver": {"type": "command", "start": ["true"], "stop": ["true"]}},
            "plugins.balance: the command driver cannot move",
        ),
    ],
)
def test_a_bad_section_names_its_key(tmp_path, config, cause):
    with pytest.raises(InputError, match=cause):
        parse_config(config, tmp_path)
