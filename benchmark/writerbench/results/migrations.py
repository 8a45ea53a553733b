"""Convert parsed JSON of format version 1 to the current version, without loss of information."""

import re
from typing import Any

JsonObject = dict[str, Any]

# Version 1 stored the training data only as a text description. No other code parses that text.
TRAINING_DESCRIPTION_PATTERN = re.compile(
    r"(?:(?P<declared>.*); )?"
    r"(?:unlabelled (?:test|other) pages"
    r"|(?P<dataset>.*) \((?P<pages>\d+) pages, (?:unlabelled|(?P<writers>\d+) writers)\))",
    re.DOTALL,
)


def parse_training_description(description: str) -> JsonObject:
    """Return the `declared` and `fitted_on` fields that a version 1 `description` of training data encodes."""
    if not (match := TRAINING_DESCRIPTION_PATTERN.fullmatch(description)):
        return {"declared": None if description == "unknown" else description}
    fields = match.groupdict()
    return {"declared": fields.pop("declared"), "fitted_on": fields}


def upgrade_result(old: JsonObject) -> JsonObject:
    """Convert the result `old` to version 2. Fields that version 1 lacks, such as code and data set, stay unknown."""
    if old["format_version"] != 1:
        return old
    provenance, training = old["provenance"], old["training"]
    is_submitted = provenance.get("seconds_per_page") is None and old.get("failure") is None
    description = training.get("data", "unknown")
    is_declared = is_submitted and description != "unknown"
    asked_as, _, train_on = provenance["origin"].partition(",train-on=")
    return old | {
        "format_version": 2,
        "training": training | ({"declared": description} if is_declared else parse_training_description(description)),
        "provenance": provenance | {"asked_as": asked_as, "train_on": train_on or None, "submitted": is_submitted},
    }


def upgrade_results(old: list[JsonObject]) -> list[JsonObject]:
    """Convert each result of the list `old`, which `--format json` printed, to version 2."""
    return [upgrade_result(result) for result in old]


def upgrade_pins(old: JsonObject) -> JsonObject:
    """Convert the pins file `old` to version 2. Its pins have no pixel digest, so they match by page names alone."""
    return old | {"format_version": 2}


def upgrade_fit(old: JsonObject) -> JsonObject:
    """Convert the fit record `old` to version 2. It lacks options and sketches, so only exact duplicates are found."""
    training = old["training"]
    return old | {"format_version": 2, "training": training | parse_training_description(training["description"])}
