"""Finding the plugins in a folder, and checking the configuration against them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

from haizea_rm.model.errors import InputError
from haizea_rm.model.settings.plugins import PluginSettings, Source, Use
from haizea_rm.plugins.messages import Found, PluginError, one_line
from haizea_rm.plugins.process import Process
from haizea_rm.plugins.properties import check_arguments, parse_properties


class Plugin(NamedTuple):
    source: Source
    descriptions: dict[str, str]  # by kind
    arguments: dict[str, str]  # a regular expression for each


class Catalogue(NamedTuple):
    settings: PluginSettings
    plugins: dict[str, Plugin]
    failures: list[tuple[str, str]]  # a file, and what is wrong in it
    unusable: Mapping[str, str] = {}  # why, by the name of a class

    def checked(self) -> "Catalogue":
        """Raises an InputError unless each plugin in use is there, and takes its arguments."""
        for use in self.settings.uses:
            try:
                self._check(use)
            except PluginError as error:
                raise InputError(f"plugins: cannot use {use.name} to {use.kind}: {error}") from None
        return self

    def find(self, name: str) -> Plugin:
        if name in self.unusable:
            raise PluginError(self.unusable[name])
        if name not in self.plugins:
            have = f"it has {', '.join(self.plugins)}" if self.plugins else "it has none"
            failed = "".join(f"; {file} failed: {cause}" for file, cause in self.failures)
            raise PluginError(f"{self.settings.folder} has no usable plugin of that name ({have}){failed}")
        return self.plugins[name]

    def listing(self, with_args: bool = True) -> dict[str, object]:
        """As `get_plugins` answers."""
        plugins = [
            {
                "name": name,
                "kind": kind,
                "file": one_line(plugin.source.file),
                "description": one_line(description),
                "arguments": {key: one_line(pattern) for key, pattern in plugin.arguments.items()},
                "uses": [
                    {"args": dict(use.args) if with_args else None, "weight": float(use.weight)}
                    for use in self.settings.uses
                    if (use.name, use.kind) == (name, kind)
                ],
            }
            for name, plugin in self.plugins.items()
            for kind, description in plugin.descriptions.items()
        ]
        failures = [{"file": file, "error": cause} for file, cause in self.failures]
        return {"folder": one_line(self.settings.folder), "plugins": plugins, "failures": failures}

    def _check(self, use: Use) -> None:
        plugin = self.find(use.name)
        if use.kind not in plugin.descriptions:
            methods = ", ".join(f"do_{kind}" for kind in plugin.descriptions)
            raise PluginError(f"it has no method do_{use.kind}, only {methods}")
        check_arguments(plugin.arguments, use.args)


def discover(settings: PluginSettings) -> Catalogue:
    plugins, failures, unusable = {}, [], {}
    classes: dict[str, dict[str, tuple[Source, Found]]] = defaultdict(dict)  # by name, then origin
    for source, found in _load_each(settings):
        if isinstance(found, str):
            failures.append((source.file, found))
            continue
        for each in found:
            if each.origin not in classes[each.name] or each.origin.endswith(f"/{source.file}"):
                classes[each.name][each.origin] = source, each
    for name, namesakes in sorted(classes.items()):
        (source, each), *others = namesakes.values()
        files = [source.file for source, _ in namesakes.values()]
        try:
            if others:
                raise PluginError(f"the name is taken twice, in {' and '.join(files)}; rename one")
            plugins[name] = Plugin(source, each.descriptions, parse_properties(each.properties_validation))
        except PluginError as error:
            unusable[name] = one_line(str(error))
            failures += [(file, f"class {name}: {error}") for file in files]
    failures = sorted((one_line(file), one_line(why)) for file, why in failures)
    return Catalogue(settings, plugins, failures, unusable)


def _load_each(settings: PluginSettings) -> Iterator[tuple[Source, list[Found] | str]]:
    """Each file's classes, or why it failed."""
    with ExitStack() as stack:
        process = None
        for source in settings.sources:
            try:
                if not (process and process.alive):
                    process = stack.enter_context(closing(Process(settings)))
                yield source, source.error or process.load(source)
            except PluginError as error:
                yield source, str(error)
