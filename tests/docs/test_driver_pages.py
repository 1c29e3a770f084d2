"""The pages on writing a driver say what the code does."""

import re

import pytest

from haizea_rm.drivers import api, testing
from tests.support.commands import ROOT

HOW_TO = (ROOT / "docs/how-to/write-a-driver.md").read_text()
REFERENCE = (ROOT / "docs/reference/driver-protocol.md").read_text()


@pytest.mark.parametrize("name", ["pyproject.toml", "haizea_folders.py", "test_folders.py"])
def test_the_example_is_the_package_that_is_tested(name):
    assert (ROOT / "tests/drivers/example_package" / name).read_text() in HOW_TO


def test_the_reference_has_each_public_name_method_and_field():
    methods = [name for cls in (api.Driver, api.Listener) for name in vars(cls) if not name.startswith("_")]
    fields = [name for cls in (api.Capabilities, api.VmSpec, api.Survey) for name in cls._fields]
    names = [*api.__all__, *testing.__all__, *methods, *fields]
    words = set(re.findall(r"\w+", " ".join(re.findall("`(.+?)`", REFERENCE))))
    assert set(names) - words == set()
