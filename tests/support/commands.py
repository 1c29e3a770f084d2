"""The commands, run as processes from their launchers in bin/."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.daemon import PATIENCE

ROOT = Path(__file__).parents[2]
NO_SERVER = "none://"  # refused before any connection is made


def launcher(name):
    return [sys.executable, ROOT / "bin" / name]


def environment(server, **more):
    """Finds this checkout's commands. Every test names a server, so none can reach a daemon in real use."""
    path = os.pathsep.join([str(ROOT / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    return os.environ | {"PATH": path, "HAIZEA_SERVER": server} | more


def shell(script, server=NO_SERVER, folder=None, **variables):
    """Runs lines as a user would type them."""
    return subprocess.run(
        ["bash", "-ec", script],
        env=environment(server, **variables),
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE * 4,
    )
