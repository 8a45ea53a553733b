"""The digests that identify a method's code: its definition and the modules that it loads."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from writerbench.methods.bytecode import describe_functions, flatten_definition
from writerbench.methods.loaded_modules import (
    BUILT_IN_METHOD_PACKAGES,
    find_loaded_modules,
    get_definition,
    get_library_versions,
    get_module_name,
    hash_modules,
    hash_source_file,
)
from writerbench.methods.option_hashing import hash_value
from writerbench.utils.filesystem import compute_digest
from writerbench.utils.import_scope import DISTRIBUTION_PACKAGES, ImportScope, is_project_module

loaded_libraries: set[str] = set()
"""The packages that any method has imported in this process. Only the first import of each can be observed."""


class MethodCode:
    """The digests of one method's code. Each module keeps the digest that it had when it was first seen.

    Args:
        obj: The function, class or instance.
        scope: The modules that the method has imported.
        script: The file of `file.py:object`.
        attribute: The name of `obj` in `script` or in its module, if it was specified as text.

    Attributes:
        definition: A digest of the function or class itself, which distinguishes two methods of one project.
        modules: A digest of each loaded module, by name. It grows as the method imports more.
        constants: A digest of the upper-case globals of the modules that the caller had imported.
    """

    def __init__(self, obj: Any, scope: ImportScope, script: Path | None, attribute: str | None) -> None:
        module_name = get_module_name(obj)
        package = module_name.partition(".")[0]
        is_external = package not in (*sys.stdlib_module_names, *DISTRIBUTION_PACKAGES, "__main__")
        self.scope, self.package = scope, package if is_external and not script else ""
        self.modules: dict[str, str] = {}
        self.libraries: set[str] = set()
        with scope.activate():
            members = list(flatten_definition(obj, set()))
            self.add_modules([*(member for member in members if not isinstance(member, str)), *scope.script_globals])
            names = sorted(self.modules.keys() - scope.modules.keys())
            imported = {name: sys.modules[name] for name in names if is_project_module(sys.modules.get(name))}
        # The file of a module that the caller imported may have been edited since.
        for name, module in imported.items():
            self.modules[f"{name}:{sys.implementation.cache_tag}"] = compute_digest(list(describe_functions(module)))
        namespaces = map(vars, imported.values())
        constants = [{key: value for key, value in namespace.items() if key.isupper()} for namespace in namespaces]
        self.constants = compute_digest(hash_value(constants))
        instructions = [member if isinstance(member, str) else getattr(member, "__name__", "") for member in members]
        if script:
            self.modules[script.stem] = hash_source_file(script)
        elif module_name == "__main__":
            self.modules[f"__main__:{get_definition(obj).__qualname__}"] = compute_digest(instructions)
        entry_module = "" if module_name.startswith(BUILT_IN_METHOD_PACKAGES) else module_name
        entry_digest = self.modules.get(script.stem if script else entry_module)
        self.definition = compute_digest([attribute] if attribute else instructions, entry_digest)

    def add_modules(self, values: list[Any]) -> None:
        """Hash the modules that `values` reference and those that the scope has imported since the last call."""
        imported = [
            module
            for name, module in self.scope.modules.items()
            if name not in self.modules and (is_project_module(module) or name.partition(".")[0] == self.package)
        ]
        modules, libraries = find_loaded_modules([*values, *imported], self.package)
        self.modules = hash_modules(modules) | self.modules
        self.libraries |= libraries
        loaded_libraries.update(name.partition(".")[0] for name in self.scope.modules)

    def add_module_names(self, names: Iterable[str]) -> None:
        """Hash the modules `names`, which workers have imported."""
        with self.scope.activate():
            self.modules |= {name: digest for name in set(names) - self.modules.keys() if (digest := hash_module(name))}

    def get_modules(self) -> dict[str, str]:
        """Return the digest of each module that the method has loaded so far."""
        with self.scope.activate():
            self.scope.record_imports()
            self.add_modules([])
        return dict(sorted(self.modules.items()))

    def compute_digest(self) -> str:
        """Return one digest of the definition and of all modules that the method has loaded so far."""
        return compute_digest(self.definition, sorted(self.get_modules().values()))

    def get_versions(self) -> dict[str, str]:
        """Return the version of each library that the method has loaded so far."""
        with self.scope.activate():
            return get_library_versions(self.libraries | loaded_libraries)

    def matches_modules(self, recorded: Mapping[str, str]) -> bool:
        """Return whether the modules `recorded` with cached work are unchanged. If so, count them as loaded."""
        with self.scope.activate():
            is_unchanged = all((self.modules.get(name) or hash_module(name)) == recorded[name] for name in recorded)
        self.modules |= recorded if is_unchanged else {}
        return is_unchanged


def hash_module(name: str) -> str | None:
    """Return the digest of the module that `import name` would load, or None if there is no such module."""
    with suppress(ImportError, ValueError, AttributeError):
        if module_spec := find_spec(name):
            return hash_source_file(Path(module_spec.origin or ""))
    return None
