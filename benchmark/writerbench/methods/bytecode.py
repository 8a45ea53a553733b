"""Describe code as it is in memory: a definition in a script, notebook or closure, or a module imported earlier."""

import dis
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from writerbench.methods.loaded_modules import get_definition, get_module_name
from writerbench.methods.method_options import format_option_value
from writerbench.methods.option_hashing import hash_value
from writerbench.utils.import_scope import is_project_module

SCALAR_TYPES = (bool, int, float, str, bytes, tuple, type(None))
VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF")
ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
ITEM_ASSIGNMENTS = ("STORE_SUBSCR", "COPY")  # what follows `name[key]` in an assignment to it


def flatten_definition(obj: Any, visited: set[int]) -> Iterator[Any]:
    """Yield the instructions and values of a definition in a script, notebook or closure, and what it references.

    Its file does not identify it: the file also holds seeds and paths, and one function may create many methods.
    A definition that has a name in a module is yielded unchanged. `visited` collects the ids of the definitions.
    """
    definition = get_definition(obj)
    if isinstance(obj, SCALAR_TYPES):
        yield format_option_value(obj)
    elif id(definition) not in visited:
        visited.add(id(definition))
        module_name = get_module_name(definition)
        is_local = "<" in getattr(definition, "__qualname__", "") and is_project_module(sys.modules.get(module_name))
        if inspect.ismodule(definition) or not (is_local or module_name == "__main__"):
            yield definition
            return
        members = list_members(definition) if inspect.isclass(definition) else list_references(definition)
        for member in members:
            yield from flatten_definition(member, visited)


def list_members(cls: type) -> list[Any]:
    """Return the bases of `cls`, and its members without their decorators."""
    members = (value for name, value in vars(cls).items() if name not in ("__firstlineno__", "__doc__"))
    return [*cls.__bases__, *(getattr(member, "__func__", getattr(member, "fget", member)) for member in members)]


def list_instructions(code: CodeType) -> list[tuple[str, Any]]:
    """Return the operations and arguments of `code` and of its inner functions. Docstrings are not among them."""
    instructions = [
        (instruction.opname, None if inspect.iscode(instruction.argval) else instruction.argval)
        for instruction in dis.get_instructions(code)
    ]
    for inner_code in filter(inspect.iscode, code.co_consts):
        instructions += list_instructions(inner_code)
    return instructions


def list_references(function: FunctionType) -> Iterator[Any]:
    """Yield the defaults and instructions of `function`, and the outer variables that it reads, except a seed.

    Of a dictionary or a configuration object, only the entries that it reads count: others may be a cache or a log.
    """
    variables = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    instructions = [*list_instructions(function.__code__), ("", None), ("", None)]
    yield function.__defaults__
    for index, (operation, name) in enumerate(instructions[:-2]):
        (next_operation, key), (last_operation, _) = instructions[index + 1 : index + 3]
        yield format_option_value([operation, format_option_value(name)])
        if operation not in VARIABLE_LOADS or name not in variables or "seed" in (name.lower(), key):
            continue
        yield (value := variables[name])
        if isinstance(value, dict) and next_operation == "LOAD_CONST" and last_operation not in ITEM_ASSIGNMENTS:
            yield hash_value(value.get(key))
        elif next_operation in ATTRIBUTE_LOADS and not inspect.ismodule(value):
            yield hash_value(getattr(value, "__dict__", {}).get(key))
        elif isinstance(value, list | dict) and next_operation in ("GET_ITER", "DICT_MERGE"):
            yield hash_value(value)


def describe_functions(module: ModuleType) -> Iterator[str]:
    """Yield the instructions of each function and method that `module` defines, as it was when it was imported."""
    for definition in [value for value in vars(module).values() if get_module_name(value) == module.__name__]:
        members = list_members(definition) if inspect.isclass(definition) else [definition]
        for function in map(inspect.unwrap, filter(inspect.isfunction, members)):
            if hasattr(function, "__code__"):
                yield from (format_option_value(value) + name for name, value in list_instructions(function.__code__))
