"""Read TOML files that users write into validated models."""

import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from writerbench.utils.errors import InputError

ModelT = TypeVar("ModelT", bound=BaseModel)


class ConfigSection(BaseModel):
    """A TOML table that rejects unknown keys."""

    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def validate_keys(cls, section: Any) -> Any:
        """Raise `ValueError` for an unknown key of `section`, and suggest the closest valid one."""
        for key in section if isinstance(section, dict) else ():
            if key not in cls.model_fields:
                hint = "".join(f" (did you mean {match!r}?)" for match in get_close_matches(key, cls.model_fields, 1))
                raise ValueError(f"unknown key {key!r}{hint}; the valid keys are {', '.join(cls.model_fields)}")
        return section


def format_validation_error(error: ValidationError) -> str:
    """Return the key path and the message of the first problem in `error`, such as `methods: 2: unknown key`."""
    details = error.errors()[0]
    location = "".join(f"{step + 1 if isinstance(step, int) else step}: " for step in details["loc"])
    return location + details["msg"].removeprefix("Value error, ")


def read_toml_file(model: type[ModelT], path: Path, label: object = None) -> ModelT:
    """Parse the TOML file at `path` as `model`. An `InputError` names `label`, or else `path`, and the key."""
    label = label or path
    try:
        return model.model_validate(tomllib.loads(text := path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{label} is not UTF-8; save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        hint = "; it has a no-break space or curly quotes" if set(text) & set("\N{NO-BREAK SPACE}“”‘’") else ""
        raise InputError(f"{label} is not TOML: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{label} cannot be parsed: its brackets are nested too deeply") from None
    except ValidationError as error:
        raise InputError(f"{label}: {format_validation_error(error)}") from None
    except ValueError as error:  # such as an integer of over 4300 digits
        raise InputError(f"{label}: {error}") from None
