"""Parse and validate writerbench's versioned JSON files, and migrate those of format version 1."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from writerbench.utils.errors import InputError

ModelT = TypeVar("ModelT", bound=BaseModel)
MigrationFunction = Callable[[Any], Any]
"""A function that converts parsed JSON from format version 1 to the current version."""


def read_versioned_file(model: type[ModelT], path: Path, description: str, migrate: MigrationFunction) -> ModelT:
    """Parse the file at `path` with `parse_versioned_json`. Ignore a byte order mark, which Windows editors add."""
    return parse_versioned_json(model, path.read_bytes().removeprefix(b"\xef\xbb\xbf"), path, description, migrate)


def parse_versioned_json(
    model: type[ModelT], text: str | bytes, path: Path, description: str, migrate: MigrationFunction
) -> ModelT:
    """Return the JSON `text` as an instance of `model`, after applying `migrate` if it has format version 1.

    Raise `InputError` if it is invalid. The message says that `path` is not `description`, such as "a result file".
    """
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        if get_rejected_version(error) != 1:
            raise to_input_error(error, path, description) from None
    try:
        return model.model_validate(migrate(json.loads(text)))
    except ValidationError as error:
        raise to_input_error(error, path, description) from None
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not {description}: a field is missing or invalid ({error})") from None


def get_rejected_version(error: ValidationError) -> int | None:
    """Return the value of `format_version` if `error` rejects that field, and None otherwise."""
    versions = [detail["input"] for detail in error.errors() if detail["loc"][-1:] == ("format_version",)]
    return max((version for version in versions if isinstance(version, int)), default=None)


def to_input_error(error: ValidationError, path: Path, description: str) -> InputError:
    """Return an `InputError` that names the unsupported format version of `path`, or else its first invalid field."""
    if version := get_rejected_version(error):
        return InputError(f"{path} has format version {version}; upgrade writerbench to read it")
    detail = error.errors()[0]
    location = ".".join(map(str, detail["loc"]))
    return InputError(f"{path} is not {description}: {location}{': ' if location else ''}{detail['msg']}")
