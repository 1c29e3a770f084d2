"""The pages for contributors name files and folders that exist."""

import re

import pytest

from tests.support.commands import ROOT
from tests.support.manual import first_column, sections

SECTIONS = sections("explanation/architecture.md")


@pytest.mark.parametrize(
    "page", ["explanation/architecture.md", "images/booking-path.svg", "how-to/add-a-field.md"]
)
def test_each_file_that_a_page_names_exists(page):
    paths = re.findall(r"(?:\w+/)+\w+\.(?:py|txt)\b", (ROOT / "docs" / page).read_text())
    assert paths
    assert [
        path for path in paths if not ((ROOT / path).exists() or (ROOT / "haizea_rm" / path).exists())
    ] == []


@pytest.mark.parametrize(
    ("heading", "package"), [("Packages", ""), ("The scheduler", "scheduler"), ("The daemon", "daemon")]
)
def test_a_table_of_folders_has_them_all(heading, package):
    folders = {path.parent.name for path in (ROOT / "haizea_rm" / package).glob("*/__init__.py")}
    assert first_column(SECTIONS[heading]) == folders
