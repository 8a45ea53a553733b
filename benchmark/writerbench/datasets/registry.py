"""Lookup of data set declarations, in the `writerbench.datasets` entry points or in a user's file."""

import sys
from functools import cache
from importlib.metadata import entry_points

from writerbench.datasets.declaration import DatasetDeclaration
from writerbench.utils.errors import InputError, MethodError, wrap_method_errors
from writerbench.utils.filesystem import get_data_directory
from writerbench.utils.import_scope import ImportScope
from writerbench.utils.logs import emit_warning
from writerbench_protocols.definitions.protocol import Protocol


def get_registered_datasets() -> dict[str, DatasetDeclaration]:
    """Return the declaration of each installed data set, by name."""
    return load_dataset_entry_points(tuple(sys.path))


@cache
def load_dataset_entry_points(_search_path: tuple[str, ...]) -> dict[str, DatasetDeclaration]:
    """Return the declarations of the entry points, by name. Warn about, and skip, one that fails to load.

    `_search_path` is only the cache key, so that a change to `sys.path` reloads the entry points.
    """
    declarations: dict[str, DatasetDeclaration] = {}
    ordered_entry_points = sorted(
        entry_points(group="writerbench.datasets"),
        key=lambda entry_point: (not entry_point.module.startswith("writerbench."), entry_point.name),
    )
    for entry_point in ordered_entry_points:
        try:
            with wrap_method_errors(f"importing {entry_point.value}"):
                declaration = validate_declaration(entry_point.load(), entry_point.value, declarations)
            declarations[declaration.name] = declaration
        except (InputError, MethodError) as error:
            emit_warning(f"the data set {entry_point.name} is skipped: {error}")
    return declarations


def validate_declaration(
    declaration: object, reference: str, registered: dict[str, DatasetDeclaration]
) -> DatasetDeclaration:
    """Return `declaration`, which was imported as `reference`, if it is a valid `DatasetDeclaration`.

    Raise `InputError` if it shares a protocol name with one of `registered`, as results identify a protocol by name.
    """
    if not isinstance(declaration, DatasetDeclaration):
        raise InputError(f"{reference} must be a writerbench.DatasetDeclaration, got {type(declaration).__name__}")
    for other in registered.values():
        shared_names = {protocol.name for protocol in other.protocols}.intersection(
            protocol.name for protocol in declaration.protocols
        )
        if shared_names and other.name != declaration.name:
            raise InputError(
                f"{reference}: {other.name} already has a protocol named {min(shared_names)}; rename yours"
            )
    return declaration


def find_declaration(name: str) -> DatasetDeclaration | None:
    """Return the declaration that is registered as `name`, or imported from `file.py:object`; None if it is unknown."""
    if ".py:" in name:
        return validate_declaration(ImportScope().find_object(name), name, get_registered_datasets())
    return get_registered_datasets().get(name)


def get_registered_protocols() -> dict[str, Protocol]:
    """Return the protocols of all installed data sets, by name."""
    return {
        protocol.name: protocol
        for declaration in get_registered_datasets().values()
        for protocol in declaration.protocols
    }


def list_available_datasets() -> list[str]:
    """Return the names of the installed data sets that are present in the data directory."""
    return [
        name
        for name, declaration in get_registered_datasets().items()
        if not declaration.built_in and (get_data_directory() / name).is_dir()
    ]
