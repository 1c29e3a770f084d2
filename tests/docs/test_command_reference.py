"""The reference of commands has the code's commands, flags and defaults, and no others."""

import re

import click
import pytest

from haizea_rm.cli.main import haizea
from tests.support.commands import ROOT
from tests.support.manual import code_spans, first_column, sections, tables

SECTIONS = sections("reference/commands.md")
COMMON = first_column(SECTIONS["Common flags"])
BORROWED = re.compile(r"takes the flags of\s+\[`(.+?)`\]\(.+?\)([^.]*)\.")
PLAIN_DEFAULT = re.compile(r"Default: (\S+)\.$")


def commands(command=haizea, name="haizea"):
    yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {word}")


COMMANDS = dict(commands())


def options(command):
    return [param for param in command.params if isinstance(param, click.Option)]


def documented(name):
    """The default's cell for each flag, also for those that the section takes from another."""
    flags = {}
    if borrowed := BORROWED.search(SECTIONS[name]):
        left_out = code_spans(borrowed[2])
        flags = {flag: cell for flag, cell in documented(borrowed[1]).items() if flag not in left_out}
    for header, rows in tables(SECTIONS[name]):
        if header[0] == "Flag":
            for row in rows:
                flags |= dict.fromkeys(code_spans(row[0]), row[2] if "Default" in header else "")
    return flags


def test_each_command_has_a_section():
    assert {heading for heading in SECTIONS if heading.split()[0] == "haizea"} == set(COMMANDS)


def test_each_of_haizeas_commands_is_described():
    page = (ROOT / "docs/reference/legacy.md").read_text()
    assert set(re.findall(r"`(haizea-[\w-]+)", page)) == {path.name for path in ROOT.glob("bin/haizea-*")}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_section_has_its_commands_flags(name):
    flags = {flag for option in options(COMMANDS[name]) for flag in option.opts + option.secondary_opts}
    assert set(documented(name)) == flags - COMMON


@pytest.mark.parametrize("name", COMMANDS)
def test_a_section_gives_the_defaults_that_the_help_gives(name):
    cells = documented(name)
    for option in options(COMMANDS[name]):
        if option.opts[0] not in COMMON and (default := PLAIN_DEFAULT.search(option.help or "")):
            assert cells[option.opts[0]].strip("`") == default[1], option.opts
        if isinstance(option.default, str) and option.default:
            assert cells[option.opts[0]].strip("`") == option.default, option.opts
