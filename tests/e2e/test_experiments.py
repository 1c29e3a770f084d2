"""The make targets for the studies in etc/experiments, on a few jobs in place of the month."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.commands import ROOT, shell
from tests.support.sweeps import swf


@pytest.fixture
def make(tmp_path):
    data = tmp_path / "my data/blue-horizon"
    data.mkdir(parents=True)
    (data / "30days.swf").write_text(swf((0, 7200, 64), (100, 600, 64)))
    for share in 10, 20, 30:
        (data / f"reservations-{share}.lwf").write_text(f"0 20000 600 600 {share} 1 1024 0 lab.img 0\n")
    command = f"make -s -o .venv/installed BIN='{Path(sys.executable).parent}' RESULTS='{tmp_path}'"
    return lambda target, folder: shell(f"{command} {target} DATA='{tmp_path / folder}'", folder=ROOT)


def rows(result):
    assert result.returncode == 0, result.stderr
    return [re.split(r"\s{2,}", line) for line in result.stdout.splitlines()]


def test_paper_prints_each_cell_beside_the_published_one(make):
    cells = [" ".join(row) for row in rows(make("paper", "my data")) if "VM-" in row[0]]
    assert len(cells) == 18
    assert cells[0] == "NOVM-NOSR 10% -99.73 (3.91) 0.00 (16.91) 1.00 (60.48) 1 of 1"


def test_responsive_judges_each_target(make):
    printed = rows(make("responsive", "my data/blue-horizon"))
    assert ["30%", "Mean slowdown", "1", "1", "-", "<= 13.5", "met"] in printed
    assert ["10%", "Last job done, s", "7,200", "7,200", "1.000", "ratio <= 1.01", "met"] in printed
    assert ["20%", "Reservations kept", "1", "1", "-", "all 1", "met"] in printed


def test_without_the_data_it_says_what_it_needs(make):
    result = make("paper", "elsewhere")
    assert result.returncode == 2
    assert "30days.swf" in result.stderr
