"""Import the object that `file.py:object` or `module:object` names, and track the modules that it loads."""

import os
import re
import runpy
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, reduce
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from writerbench.utils.errors import InputError, wrap_method_errors

SCRIPT_MODULE_NAME = "writerbench_user_code"
STDLIB_DIRECTORY = sysconfig.get_path("stdlib") + os.sep
DISTRIBUTION_PACKAGES = ("writerbench", "writerbench_baselines", "writerbench_protocols")


@dataclass
class ImportScope:
    """The modules that one method or post-processor has imported.

    Attributes:
        is_isolated: Whether its project modules are in `sys.modules` only while the scope is active. Another
            scope then imports them from source again, and two projects may use the same module name.
        modules: Every module that was first imported while the scope was active, libraries included.
        search_path: The entries that it added to `sys.path`.
        script_globals: The values that its `file.py` defines or imports.
    """

    is_isolated: bool = True
    modules: dict[str, ModuleType] = field(default_factory=dict)
    search_path: list[str] = field(default_factory=list)
    script_globals: list[Any] = field(default_factory=list)
    outer_modules: dict[str, ModuleType] | None = None
    """`sys.modules` before the scope was activated; None while it is inactive."""

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Restore the scope's modules and search path, and record what the enclosed code imports. Reentrant."""
        if self.outer_modules is not None:
            yield
            return
        self.outer_modules = outer_modules = dict(sys.modules)
        sys.modules.update({name: self.modules[name] for name in self.list_reloadable_modules()})
        prepend_search_path(self.search_path)
        outer_path = list(sys.path)
        # Bytecode is validated by size and whole seconds, so it can outlive a quick edit.
        outer_bytecode_flag, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            self.record_imports()
            sys.dont_write_bytecode, self.outer_modules = outer_bytecode_flag, None
            self.search_path += [entry for entry in sys.path if entry not in (*outer_path, *self.search_path)]
            for name in self.list_reloadable_modules():
                sys.modules.pop(name, None)
                sys.modules.update({name: outer_modules[name]} if name in outer_modules else {})

    def record_imports(self) -> None:
        """Add the modules that were imported since the scope was activated."""
        self.modules |= {name: sys.modules[name] for name in sys.modules.keys() - (self.outer_modules or sys.modules)}

    def find_object(self, target: str) -> Any:
        """Import and return the object that `file.py:object` or `module:object` names."""
        location, _, attribute = target.rpartition(":")
        script = Path(location).expanduser() if location.endswith(".py") else None
        self.search_path = [str(script.resolve().parent if script else Path.cwd())]
        with self.activate(), wrap_method_errors(f"importing {location}"):
            prepend_search_path(self.search_path)
            module = run_script(script) if script else import_local_module(location)
            self.script_globals = list(vars(module).values()) if script else []
            try:
                return reduce(getattr, attribute.split("."), module)
            except AttributeError:
                raise InputError(f"{location} has no attribute {attribute!r}") from None

    def list_reloadable_modules(self) -> list[str]:
        """Return the names of the scope's project modules, except packages with extensions, which load only once."""
        paths = {name: get_module_path(module) for name, module in self.modules.items() if is_project_module(module)}
        compiled = {name.partition(".")[0] for name, path in paths.items() if path and not path.endswith(".py")}
        return [name for name in paths if self.is_isolated and name.partition(".")[0] not in compiled]


def get_module_path(module: object) -> str | None:
    """Return the file of `module`, without triggering lazy imports. A namespace package gets a placeholder."""
    namespace = getattr(module, "__dict__", {})
    if isinstance(path := namespace.get("__file__"), str):
        return path
    directories = getattr(namespace.get("__path__"), "_path", None) if type(module) is ModuleType else None
    return os.path.join(directories[0], "__init__.py") if directories else None


def is_project_module(module: object) -> bool:
    """Return whether `module` is the user's code, as opposed to a library or writerbench."""
    path = get_module_path(module)
    return path is not None and is_project_file(path, str(vars(module).get("__name__")))


@cache
def is_project_file(path: str, module_name: str) -> bool:
    """Return whether the module `module_name` at `path` lies outside writerbench and the library directories."""
    is_library = "site-packages" in path or "dist-packages" in path or path.startswith(STDLIB_DIRECTORY)
    return os.path.isabs(path) and not is_library and module_name.partition(".")[0] not in DISTRIBUTION_PACKAGES


def is_object_reference(target: str) -> bool:
    """Return whether `target` has the form `file.py:object` or `module:object`."""
    location, _, attribute = target.rpartition(":")
    return bool(location and attribute) and not target.endswith(".py")


def run_script(path: Path) -> SimpleNamespace:
    """Execute the current source of the file at `path`, and return the names that it defines."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    return SimpleNamespace(**runpy.run_path(str(path.resolve()), run_name=SCRIPT_MODULE_NAME))


def import_local_module(name: str) -> ModuleType:
    """Import the module `name` from the working directory or from the installed packages."""
    if name not in sys.modules and not find_spec(name.partition(".")[0]):
        raise InputError(f"no module {name!r} is installed or in the working directory")
    return import_module(name)


def prepend_search_path(directories: list[str]) -> None:
    """Move `directories` to the front of `sys.path`."""
    if directories:
        sys.path[:] = [*directories, *(entry for entry in sys.path if entry not in directories)]
        invalidate_caches()


def import_torch_if_used(path: Path) -> None:
    """Import torch if the file at `path` does, so that a network built on import can be seeded."""
    if path.is_file() and re.search(rb"^\s*(import|from) torch\b", path.read_bytes(), re.MULTILINE):
        import_module("torch")
