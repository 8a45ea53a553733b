"""Parse a method's options, pass them to the method, and format them for storage."""

import copy
import inspect
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Any

from writerbench.utils.errors import InputError

INJECTED_PARAMETERS = ("seed", "device", "checkpoints")
"""The arguments that writerbench passes to a method that has parameters of these names."""
VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class OptionText(str):
    """An option's value as typed on the command line. It is parsed once the parameter's type is known."""


def is_factory(source: Any) -> bool:
    """Return whether `source` is a class, or a `functools.partial` of one."""
    return inspect.isclass(source.func if isinstance(source, partial) else source)


def get_parameters(source: Any) -> Mapping[str, Parameter]:
    """Return the parameters of the class `source`, or those after the page of a function. An instance has none."""
    if is_factory(source):
        with suppress(ValueError):  # a class of a compiled library may have no signature
            return inspect.signature(source).parameters
    elif inspect.isfunction(source):
        return dict(list(inspect.signature(source).parameters.items())[1:])
    return {}


def get_default_options(source: Any) -> dict[str, Any]:
    """Return the option values that `source` has if the user specifies none.

    These are the defaults of a function or class, the bound arguments of a partial function, or the attributes of an
    instance that are named like its constructor's parameters.
    """
    if isinstance(source, partial):
        return get_default_options(source.func) | dict(enumerate(source.args)) | source.keywords  # type: ignore[return-value]
    if inspect.isclass(source) or inspect.isfunction(source):
        defaults = {name: parameter.default for name, parameter in get_parameters(source).items()}
        return {name: default for name, default in defaults.items() if default is not Parameter.empty}
    instance = getattr(source, "__self__", source)
    values = {name: getattr(instance, name) for name in get_parameters(type(instance)) if hasattr(instance, name)}
    if not hasattr(instance, "fit"):
        return values
    # A field that holds an array, or None until the first fit, is a result of fitting.
    return {name: value for name, value in values.items() if value is not None and not getattr(value, "shape", None)}


def format_option_value(value: Any) -> str:
    """Return `value` as it is written on the command line. Equal values yield equal text in every process."""
    if isinstance(value, str):
        return value
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(format_option_value, value)))}}}"
    with suppress(TypeError, ValueError):
        return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value)
    return re.sub(r" at 0x\w+", "", " ".join(str(value).split()))[:200]


def select_arguments(source: Any, options: dict[str, Any], injected: dict[str, Any]) -> dict[str, Any]:
    """Return `options` and the `injected` values that `source` names. Raise `InputError` unless it accepts them."""
    parameters, bound_keywords = get_parameters(source), source.keywords if isinstance(source, partial) else {}
    names = [name for name, parameter in parameters.items() if parameter.kind not in VARIADIC_KINDS]
    injected = {name: value for name, value in injected.items() if name in names and name not in bound_keywords}
    accepts_any_keyword = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    if not accepts_any_keyword and (unknown := [key for key in options if key not in names]):
        accepted = ", ".join([*(name for name in names if name not in injected), "name", "fitted"])
        raise InputError(f"no option {unknown[0]!r}; this method accepts {accepted}")
    arguments = injected | options
    if "device" in injected:  # the injected value is the resolved `device` option
        arguments["device"] = injected["device"]
    if missing := [name for name in names if parameters[name].default is Parameter.empty and name not in arguments]:
        raise InputError(f"option {missing[0]} is required; add ,{missing[0]}=VALUE to the method")
    return arguments


def apply_arguments(source: Any, arguments: dict[str, Any]) -> Any:
    """Return a new instance of a class, or a function with `arguments` bound and its members, such as `metric`."""
    if is_factory(source):
        return source(**arguments)
    if not arguments:
        return source
    bound = partial(source, **arguments)
    vars(bound).update(vars(source), __name__=source.__name__)
    return bound


def resolve_option(key: str, value: Any, parameter: Parameter | None) -> Any:
    """Return the argument for the option `key`: a copy of a typed `value`, or the parsed `OptionText`."""
    default = parameter.default if parameter else None
    if not isinstance(value, OptionText):
        value = copy.deepcopy(value)
    elif isinstance(default, str) or (parameter and parameter.annotation in (str, "str")):
        value = str(value)
    else:
        value = parse_option_text(str(value))
    if isinstance(default, bool | int | float) and isinstance(value, str):
        expected = "true or false" if isinstance(default, bool) else "a number"
        raise InputError(f"option {key} must be {expected}, got the string {value!r}")
    return value


def parse_option_text(text: str) -> Any:
    """Parse numbers, true, false, null and lists as in JSON, and return any other `text` unchanged."""
    with suppress(ValueError):
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    with suppress(ValueError):
        return float(text)
    return text
