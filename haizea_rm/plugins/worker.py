"""The worker process: the only place where plugins' code runs. Its output goes to files of its owner's."""

import ast
import inspect
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from functools import lru_cache
from types import ModuleType
from typing import Any

from haizea_rm.model.hosts import HostSet
from haizea_rm.model.settings.plugins import Kind
from haizea_rm.plugins import results
from haizea_rm.plugins.messages import MAX_OUTPUT, Found, PluginError, Scene, one_line
from haizea_rm.plugins.subjects import Mirror


class _Worker:
    """Each public method is a command."""

    def __init__(self, folder: str, out: "_Outlet") -> None:
        self._folder, self._out = folder, out
        self._classes: dict[tuple[str, str], type] = {}  # by file and name
        self._mirror = Mirror()
        # Most plugins say the same until the site changes, and reading it costs as much as working it out.
        self._read = lru_cache(maxsize=16)(self._read_anew)

    def load(self, file: str, text: str) -> list[Found]:
        module = ModuleType(f"haizea_plugin_{file.removesuffix('.py')}")  # so json.py hides no library
        module.__file__ = path = os.path.join(self._folder, file)
        sys.modules[module.__name__] = module
        tree = ast.parse(text, path)
        exec(compile(tree, path, "exec"), vars(module))
        defined = [node.name for node in tree.body if isinstance(node, ast.ClassDef)]
        found = []
        for value in [each for each in vars(module).values() if isinstance(each, type)]:
            methods = {kind.value: getattr(value, f"do_{kind}", None) for kind in Kind}
            if about := {kind: inspect.getdoc(do) or "" for kind, do in methods.items() if callable(do)}:
                name = value.__name__
                if defined.count(name) > 1:
                    raise PluginError(f"it has two classes named {name}")
                self._classes[file, name] = value
                home = getattr(sys.modules.get(value.__module__), "__file__", path)
                found.append(Found(name, home, about, str(getattr(value, "properties_validation", "") or "")))
        return found

    def call(
        self, file: str, name: str, kind: str, args: dict[str, str], among: HostSet, scene: Scene | None
    ) -> tuple[object, int, bool]:
        """The checked result, the cap on VMs per host, and whether to spread."""
        mirror = self._mirror
        if scene:
            mirror.update(scene)
            if scene.site:
                self._read.cache_clear()
        vm = None if kind == Kind.BALANCE else mirror.request()
        returned = None
        try:
            method = getattr(self._classes[file, name](), f"do_{kind}")
            returned = (
                method(mirror.among(among), args) if vm is None else method(mirror.among(among), vm, args)
            )
        except SystemExit as ending:  # a plugin for oVirt has a process to itself
            if ending.code:
                raise
        result = self._result(Kind(kind), returned, among)
        return (result, 0, False) if vm is None else (result, results.cap(vm.max_per_host), bool(vm.spread))

    def _result(self, kind: Kind, returned: object, among: HostSet) -> object:
        if kind is Kind.FILTER and type(returned) is list and returned == self._mirror.among(among):
            return among  # as most filters answer most of the time
        if returned is not None:
            try:
                return results.checked(kind, returned, self._mirror.ids)
            except PluginError:
                if not self._printed():  # oVirt ignores what is returned, so it may be anything
                    raise
        return self._read(kind, self._printed())

    def _read_anew(self, kind: Kind, printed: bytes) -> object:
        return results.checked(kind, results.literal(kind, printed), self._mirror.ids)

    def _printed(self) -> bytes:
        self._out.restore()
        if (size := os.lseek(1, 0, os.SEEK_CUR)) > MAX_OUTPUT:
            raise PluginError(f"it printed more than {MAX_OUTPUT >> 20} MB")
        return os.pread(1, size, 0)


class _Outlet:
    """Standard output or error. A plugin for oVirt has a process to itself, and may wrap or close it."""

    def __init__(self, name: str) -> None:
        self._name, self._stream = name, getattr(sys, name)
        self._descriptor = self._stream.fileno()
        self._spare = os.dup(self._descriptor)

    def restore(self) -> None:
        """Flushes it, too."""
        with suppress(AttributeError, ValueError, OSError):
            getattr(sys, self._name).flush()
        setattr(sys, self._name, None)  # a wrapper closes what it wraps as it goes
        os.dup2(self._spare, self._descriptor)
        try:
            self._stream.flush()
        except ValueError:
            self._stream = os.fdopen(self._descriptor, "w", errors="backslashreplace", closefd=False)
        setattr(sys, self._name, self._stream)


def _cause(error: BaseException, folder: str) -> str:
    if isinstance(error, PluginError):
        return one_line(str(error))
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(folder)]
    where = f" ({os.path.basename(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
    return one_line(f"{type(error).__name__}: {error}{where}")


def _end_with_owner(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def main(descriptor: int, folder: str) -> None:
    threading.Thread(target=_end_with_owner, args=[os.dup(0)], daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(descriptor, False)
    if os.path.isdir(folder):  # a sweep's task may be on another machine
        os.chdir(folder)
        sys.path.append(folder)
    sys.dont_write_bytecode = True
    out, err = _Outlet("stdout"), _Outlet("stderr")
    line, worker = socket.socket(fileno=descriptor), _Worker(folder, out)
    commands = line.makefile("rb")
    answer: tuple[str, Any] = ("", None)  # the first says that it is ready
    while True:
        line.sendall(pickle.dumps(answer))
        try:
            command, *arguments = pickle.load(commands)
        except EOFError:
            os.killpg(0, signal.SIGKILL)
        try:
            answer = "", getattr(worker, command)(*arguments)
        except BaseException as error:
            answer = _cause(error, folder), None
        out.restore()
        err.restore()
