"""Prints pip constraints that hold each dependency in setup.cfg at the least version that it allows."""

import re
from configparser import ConfigParser
from pathlib import Path

TOOLS = "dev"  # the extra that users do not install


def minimums():
    setup = ConfigParser()
    setup.read(Path(__file__).parents[1] / "setup.cfg", "utf-8")
    extras = [text for name, text in setup["options.extras_require"].items() if name != TOOLS]
    for requirement in "\n".join([setup["options"]["install_requires"], *extras]).split():
        if not (match := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement)):
            raise SystemExit(f"setup.cfg: write {requirement} as NAME>=VERSION")
        yield f"{match[1]}=={match[2]}"


if __name__ == "__main__":
    print(*minimums(), sep="\n")
