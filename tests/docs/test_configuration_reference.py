"""The reference of the configuration has the code's keys and defaults, and no others."""

import re
from typing import get_args

import pytest
from pydantic import BaseModel, TypeAdapter

from haizea_rm.formats.config.file import _File, parse_config
from haizea_rm.formats.config.hosts import HostGroup
from haizea_rm.formats.config.installed_drivers import config_model
from tests.support.manual import code_spans, sections, tables

DRIVERS = ["simulated", "libvirt", "command"]
SECTIONS = sections("reference/configuration.md")
# These are checked once the rest of the section is known, so their fields have an empty default.
REQUIRED_LATER = {"libvirt hosts.uri", "command driver.start", "command driver.stop"}


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def fields_of(model, prefix=""):
    for name, field in model.model_fields.items():
        yield prefix + name, field
        for inner in models_in(field.annotation):
            yield from fields_of(inner, f"{prefix}{name}.")


def keys_in_the_code():
    """A driver's own keys have its type in front."""
    yield from [(key, field) for key, field in fields_of(_File) if key not in SECTIONS]
    yield from fields_of(HostGroup, "hosts.")
    for driver in DRIVERS:
        model = config_model(driver)
        yield from fields_of(model, f"{driver} driver.")
        for name, field in fields_of(model.host_model):
            if name not in HostGroup.model_fields:
                yield f"{driver} hosts.{name}", field


def keys_on_the_page():
    for heading, text in SECTIONS.items():
        driver = f"{heading.removeprefix('type: ')} " if heading.startswith("type: ") else ""
        for header, rows in tables(text):
            if header[1] == "Default":
                for prefix in [f"{section}." for section in code_spans(header[0])] or [""]:
                    for names, default, _ in rows:
                        yield from [(driver + prefix + name, default) for name in code_spans(names)]


FIELDS = dict(keys_in_the_code())
DEFAULTS = dict(keys_on_the_page())


def test_the_page_has_exactly_the_keys_of_the_code():
    assert set(DEFAULTS) == {*FIELDS, "driver.type"}


def test_the_default_driver(tmp_path):
    assert code_spans(DEFAULTS["driver.type"]) == [parse_config({}, tmp_path).driver.type]


@pytest.mark.parametrize("key", FIELDS)
def test_the_page_gives_the_default_of_the_code(key):
    field, cell = FIELDS[key], DEFAULTS[key]
    assert (cell == "required") == (field.is_required() or key in REQUIRED_LATER)
    if field.is_required():
        return
    default = field.get_default(call_default_factory=True)
    if literal := re.fullmatch("`([^`]+)`", cell):
        reader = TypeAdapter(field.rebuild_annotation())
        assert reader.validate_python(literal[1]) == default
    else:
        assert not default or isinstance(default, BaseModel) or cell == "all"
