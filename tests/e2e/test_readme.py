"""Every `console` block of these pages is run, and must print what the page shows."""

import re
import shutil

import pytest
import yaml

from tests.support.commands import ROOT, shell

BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


def words(text):
    return TIME.sub("TIME", text).split()


@pytest.mark.parametrize("page", ["README.md", "docs/reference/commands.md"])
def test_the_examples_print_what_the_page_shows(start_daemon, tmp_path, page):
    sample = yaml.safe_load((ROOT / "etc/haizea.yaml").read_text())
    daemon = start_daemon(sample | {"listen": "127.0.0.1:0"})
    shutil.copytree(ROOT / "etc", tmp_path / "etc")
    steps = [step for block in BLOCK.findall((ROOT / page).read_text()) for step in STEP.findall(block)]
    assert steps
    for line, shown in steps:
        result = shell(line, daemon.url, tmp_path)
        assert words(result.stdout + result.stderr) == words(shown), line
        assert bool(result.returncode) == shown.startswith("Error:"), line


def test_the_readme_links_every_page_of_the_manual():
    linked = set(re.findall(r"\]\((docs/[\w-]+/[\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert linked == {str(page.relative_to(ROOT)) for page in (ROOT / "docs").glob("*/*.md")}
