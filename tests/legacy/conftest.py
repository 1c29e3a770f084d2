import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from haizea_rm.cli import main
from haizea_rm.cli.legacy import convert_data, workload_tools
from tests.support.commands import NO_SERVER
from tests.support.legacy import DAY

COMMANDS = {
    "haizea": main.haizea,
    "haizea-convert-data": convert_data.convert_data,
    "haizea-lwf2xml": workload_tools.lwf2xml,
    "haizea-swf2lwf": workload_tools.swf2lwf,
}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HAIZEA_SERVER", NO_SERVER)
    Path("day.lwf").write_text(DAY)


@pytest.fixture
def run():
    """Runs a command line in this process, and checks its exit status."""

    def run(line, status=0):
        name, *arguments = shlex.split(line)
        result = CliRunner().invoke(COMMANDS[name], arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
