"""Marker files that tell the regression check which results the latest runs have produced or verified.

A run writes its markers before any step that can fail, so that a crashed or killed run is detected too.
A marker is an empty file with all of its data in its name, which even a full disk accepts. The part of the name
after the time is its subject:

    <time>-<method>-<protocol>-<data set>   the method was attempted with one seed
    <time>-run-<request>-any                a run started, and has not ended without an error
    <time>-verified-<result>-any            a run that ended without an error produced or reused the result
"""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from writerbench.results.result_comparison import has_code_changed
from writerbench.results.schema import Result
from writerbench.utils.filesystem import compute_digest

MARKER_DIRECTORY = "attempts"
MARKER_PATTERN = re.compile(r"(\d+)-(\w+-\w+-\w+)")
WILDCARD_KEY = "any"


def hash_marker_key(*parts: object) -> str:
    """Return a 12-character digest of `parts`, for use in a marker's name."""
    return compute_digest(*parts)[:12]


def describe_request(argument: object) -> object:
    """Return a command's `argument` with each object replaced by its name, which is the same in every process."""
    if isinstance(argument, list | tuple | range):
        return [describe_request(item) for item in argument]
    if isinstance(argument, str | os.PathLike | int | None):
        return str(argument)
    return getattr(argument, "__name__", getattr(argument, "name", type(argument).__name__))


def get_verification_subject(result: Result) -> str:
    """Return the name, without the time, of the marker that verifies `result`."""
    key = hash_marker_key(
        result.method, result.seed, result.pages.digest, result.pages.images, result.provenance.submitted
    )
    return f"verified-{key}-{WILDCARD_KEY}"


def get_attempt_prefix(origin: str, seed: int, is_submitted: bool, protocol: str) -> str:
    """Return the name of the marker of an attempt at the method `origin`, without the time and the data set."""
    return f"{hash_marker_key('origin', origin, seed, is_submitted)}-{hash_marker_key(protocol)}-"


@dataclass
class RunMarkers:
    """One command's markers in one results directory. Without a directory, nothing is written.

    Attributes:
        request: The command's arguments. A later successful command with the same arguments clears its error.
        is_submitted: Whether the command scores a submitted file instead of running a method.
        start_time: The time in its markers' names, in microseconds since the epoch.
    """

    output_directory: Path | None
    request: object
    is_submitted: bool = False
    start_time: int = field(default_factory=lambda: time.time_ns() // 1000)

    @property
    def run_subject(self) -> str:
        """The name, without the time, of the marker that exists until the command ends without an error."""
        return f"run-{hash_marker_key(self.request)}-{WILDCARD_KEY}"

    def mark_started(self) -> "RunMarkers":
        """Mark the run as unfinished. Call it again once the directory has been created."""
        self.write_marker(self.run_subject)
        return self

    def mark_attempted(self, origin: str, seed: int, protocols: Iterable[tuple[str, str]]) -> None:
        """Mark the method `origin` as attempted on each (data set, protocol) pair. Its older results become stale."""
        for dataset, protocol in protocols:
            self.write_marker(get_attempt_prefix(origin, seed, self.is_submitted, protocol) + hash_marker_key(dataset))

    def mark_finished(self, results: Iterable[Result]) -> None:
        """Mark `results` as verified, and the run as ended without an error."""
        for result in results:
            self.write_marker(get_verification_subject(result))
        self.remove_markers(self.run_subject, before=self.start_time + 1)

    def write_marker(self, subject: str) -> None:
        """Write the marker for `subject` and delete earlier ones, if the results directory exists."""
        if self.output_directory and self.output_directory.is_dir():
            (self.output_directory / MARKER_DIRECTORY).mkdir(exist_ok=True)
            (self.output_directory / MARKER_DIRECTORY / f"{self.start_time}-{subject}").touch()
            self.remove_markers(subject, before=self.start_time)

    def remove_markers(self, subject: str, before: int) -> None:
        """Delete the markers for `subject` whose time is less than `before`."""
        for path in (self.output_directory / MARKER_DIRECTORY).glob(f"*-{subject}") if self.output_directory else ():
            if (match := MARKER_PATTERN.fullmatch(path.name)) and int(match[1]) < before:
                path.unlink(missing_ok=True)


def read_markers(sources: Iterable[Path]) -> dict[str, int]:
    """Return the latest time of each subject in the results directories below or directly above `sources`."""
    directories = set()
    for source in sources:
        directories |= {
            *source.rglob(MARKER_DIRECTORY),
            *(parent / MARKER_DIRECTORY for parent in source.resolve().parents[:2]),
        }
    matches = [MARKER_PATTERN.fullmatch(path.name) for directory in directories for path in directory.glob("*")]
    return {match[2]: int(match[1]) for match in sorted(filter(None, matches), key=lambda match: int(match[1]))}


def explain_staleness(results: Sequence[Result], sources: Iterable[Path]) -> Iterator[str | None]:
    """Yield for each of `results` why it is stale according to the markers of `sources`, or None if it is current."""
    markers = read_markers(sources)
    failure_time = max((markers[subject] for subject in markers if subject.startswith("run-")), default=0)
    renewals = [(result, get_renewal_time(result, markers)) for result in results]
    # Conditions and protocols repeat one identity, so only the latest result of each is compared.
    latest = {}
    for result, renewed_at in sorted(renewals, key=lambda renewal: renewal[1]):
        latest[result.method, result.provenance.code, result.provenance.submitted] = result, renewed_at
    for result, renewed_at in renewals:
        newer = (other for other, other_renewed_at in latest.values() if other_renewed_at > renewed_at)
        if failure_time > markers.get(get_verification_subject(result), 0):
            yield "a run ended in an error, or has not ended, and no successful run has renewed it since"
        elif any(attempted_at > renewed_at for attempted_at in list_attempt_times(result, markers)):
            yield "its latest run failed, was stopped or skipped it"
        elif changed := [other for other in newer if has_code_changed(other, result)]:
            yield f"its code or weights had changed when {changed[0].label} was measured"
        else:
            yield None


def get_renewal_time(result: Result, markers: dict[str, int]) -> float:
    """Return when `result` was created or last verified, in microseconds since the epoch."""
    return max(result.provenance.created.timestamp() * 1e6, markers.get(get_verification_subject(result), 0))


def list_attempt_times(result: Result, markers: dict[str, int]) -> list[int]:
    """Return the times at which the method of `result` was attempted on its protocol and data set."""
    provenance, dataset = result.provenance, result.pages.dataset
    prefix = get_attempt_prefix(provenance.origin, result.seed, provenance.submitted, result.protocol)
    subjects = [prefix + hash_marker_key(dataset)] if dataset else [name for name in markers if name.startswith(prefix)]
    # Early releases of format version 2 marked an attempt under the requested name, for all protocols and data sets.
    legacy_key = hash_marker_key("asked as", provenance.asked_as, result.seed, provenance.submitted)
    subjects.append(f"{legacy_key}-{WILDCARD_KEY}-{WILDCARD_KEY}")
    return [markers[subject] for subject in subjects if subject in markers]
