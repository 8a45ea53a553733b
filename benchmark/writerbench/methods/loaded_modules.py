"""Find the modules that a method has loaded: hash the source of its project, and get the libraries' versions."""

import ast
import inspect
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from writerbench.utils.filesystem import compute_digest
from writerbench.utils.import_scope import DISTRIBUTION_PACKAGES, get_module_path, is_project_module

STAGES_PACKAGE = "writerbench.stages"
BUILT_IN_METHOD_PACKAGES = (STAGES_PACKAGE, "writerbench_baselines")

list_distributions = cache(metadata.packages_distributions)


@lru_cache(maxsize=1024)
def normalize_source(source: bytes, keep_imports: bool = True) -> tuple[str, ...]:
    """Return the top-level statements of `source` without comments, docstrings and formatting.

    Unless `keep_imports` is true, import statements at any depth are removed too.
    """
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a file that is being edited
        return (compute_digest(source),)
    ignored_types = () if keep_imports else (ast.Import, ast.ImportFrom)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [item for item in body if not (type(item) is ast.Expr and type(item.value) is ast.Constant)]
            body[:] = [item for item in body if not isinstance(item, ignored_types)]
    return tuple(map(ast.unparse, tree.body))


def hash_source_file(path: Path) -> str:
    """Return the digest of the normalised source at `path`. A module in a zip archive has no file, and no source."""
    return compute_digest(normalize_source(path.read_bytes()) if path.is_file() else None)


def hash_modules(modules: Mapping[str, ModuleType]) -> dict[str, str]:
    """Return a digest for each of `modules`. Stages and baselines share one, which ignores file names and imports."""
    paths = {name: Path(path) for name, module in modules.items() if (path := get_module_path(module))}
    built_in = [paths.pop(name) for name in list(paths) if name.startswith(BUILT_IN_METHOD_PACKAGES)]
    statements = [text for path in built_in for text in normalize_source(path.read_bytes(), keep_imports=False)]
    digests = {name: hash_source_file(path) for name, path in paths.items()}
    return digests | ({"writerbench": compute_digest(sorted(statements))} if built_in else {})


def get_definition(obj: Any) -> Any:
    """Return the function, class or module behind a partial function, a bound method or an instance."""
    while isinstance(obj, partial) or inspect.ismethod(obj):
        obj = obj.func if isinstance(obj, partial) else obj.__self__
    return obj if inspect.isfunction(obj) or inspect.isclass(obj) or inspect.ismodule(obj) else type(obj)


def get_module_name(obj: Any) -> str:
    """Return the name of the module that defines `obj`, or that `obj` is."""
    definition = get_definition(obj)
    return str(vars(definition).get("__name__") if inspect.ismodule(definition) else definition.__module__)


def find_loaded_modules(values: Iterable[Any], package: str) -> tuple[dict[str, ModuleType], set[str]]:
    """Return the method's modules and the libraries that `values` reference, transitively through globals.

    The method's modules are those of the project, of its installed `package`, and of the built-in stages and baselines.
    """
    project = {name: module for name, module in list(sys.modules.items()) if is_project_module(module)}
    project.pop("__main__", None)
    modules, libraries, pending = {}, set(), list(map(get_module_name, values))
    while pending:
        if (name := pending.pop()) in modules or (module := sys.modules.get(name)) is None:
            continue
        if name in project or name.startswith(BUILT_IN_METHOD_PACKAGES) or name.partition(".")[0] == package:
            modules[name] = module
            pending += [get_module_name(value) for key, value in vars(module).items() if not key.startswith("__")]
            pending += [STAGES_PACKAGE] if name.startswith(STAGES_PACKAGE) else []
            pending += [other for other in project if name in project and shares_constant(module, project[other])]
        else:
            libraries.add(name.partition(".")[0])
    return modules, libraries


def shares_constant(module: ModuleType, other: ModuleType) -> bool:
    """Return whether both modules bind one data value to one name, as after `from config import EPOCHS`."""
    shared = (vars(module).keys() & vars(other).keys()) - {"annotations", "TYPE_CHECKING"}
    values = [vars(module)[key] for key in shared if key[:2] != "__" and vars(module)[key] is vars(other)[key]]
    return any(not (callable(value) or inspect.ismodule(value)) for value in values)


def get_library_versions(package_names: Iterable[str]) -> dict[str, str]:
    """Return the version of each loaded top-level package in `package_names` that has one, by import name."""
    names = set(package_names).intersection(sys.modules).difference(sys.stdlib_module_names, DISTRIBUTION_PACKAGES)
    return {name: version for name in sorted(names) if name[0] != "_" and (version := get_library_version(name))}


def get_library_version(name: str) -> str | None:
    """Return `__version__` of the loaded package `name`, or else the version of the distribution that provides it."""
    module = sys.modules[name]
    if isinstance(version := getattr(module, "__dict__", {}).get("__version__"), str):
        return str(version)
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(name)
    distributions = () if is_project_module(module) else list_distributions().get(name, ())
    return metadata.version(distributions[0]) if distributions else None
