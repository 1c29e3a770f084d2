"""Plugin folders for tests."""

from pathlib import Path
from textwrap import dedent

EXAMPLES = Path(__file__).parents[2] / "etc/plugins"


def write_plugins(folder, **files):
    """Returns the folder, as the configuration wants it."""
    (folder / "plugins").mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / "plugins" / f"{name}.py").write_text(dedent(text))
    return str(folder / "plugins")


def plugin(name, kind, *lines):
    """The text of a class whose method has these lines."""
    parameters = "self, hosts, args" if kind == "balance" else "self, hosts, vm, args"
    body = "".join(f"        {line}\n" for line in lines)
    return f"import os, subprocess, sys, time\nclass {name}:\n    def do_{kind}({parameters}):\n{body}"
