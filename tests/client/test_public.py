"""The package's own names, and the manual's page on them."""

import re
import subprocess
import sys

import haizea_rm
from tests.support.commands import ROOT, environment

PAGE = (ROOT / "docs/reference/python.md").read_text()
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_each_public_name_is_typed_and_documented():
    stub = (ROOT / "haizea_rm/__init__.pyi").read_text()
    typed = {name: home for home, name in re.findall(r"from (\S+) import \w+ as (\w+)", stub)}
    names = set(haizea_rm.__all__) - {"__version__"}
    assert typed == {name: getattr(haizea_rm, name).__module__ for name in names}
    methods = [name for name in dir(haizea_rm.Client) if not name.startswith("_")]
    assert [name for name in [*names, *methods] if f"`{name}" not in PAGE] == []
    assert not hasattr(haizea_rm, "Transport")


def test_importing_the_package_loads_no_more_of_it():
    code = "import haizea_rm, sys; print(*[name for name in sys.modules if name.startswith('haizea_rm')])"
    assert python(code, cwd=ROOT).stdout == "haizea_rm\n"


def test_the_examples_print_what_the_page_shows(start_daemon):
    code, shown = map("".join, zip(*EXAMPLE.findall(PAGE), strict=True))
    result = python(code, cwd=ROOT, env=environment(start_daemon().url))
    assert (result.stderr, result.stdout) == ("", shown)
