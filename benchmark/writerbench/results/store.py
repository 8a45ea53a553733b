"""The layout of a results directory, and reading its result files."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from operator import attrgetter
from pathlib import Path

from pydantic import RootModel

from writerbench.results.migrations import upgrade_result, upgrade_results
from writerbench.results.result_comparison import has_different_scores, list_differences
from writerbench.results.schema import Result
from writerbench.utils.errors import InputError
from writerbench.utils.filesystem import AnyPath, compute_digest
from writerbench.utils.locks import hold_lock
from writerbench.utils.logs import emit_warning
from writerbench.utils.versioned_json import read_versioned_file

ResultSource = AnyPath | Result
ResultSources = ResultSource | Iterable[ResultSource]
"""Results, result files, or directories of result files."""

SUPERSEDED_DIRECTORY = "superseded"
RESULT_FILENAME_PATTERN = re.compile(r"\.seed\d+\.json$")
RESULT_HEADER_PATTERN = re.compile(rb'[\s[]*{\s*"format_version":\s*\d+,\s*"protocol"')


class ResultList(RootModel[list[Result]]):
    """A JSON list of results, as `--format json` prints it."""


def get_split_directory(output_directory: Path, result: Result) -> Path:
    """Return the directory for all results that share the protocol, page names and writers of `result`."""
    return output_directory / f"{result.protocol.replace(':', '-')}-{result.pages.digest[:8]}"


def get_thumbnail_filename(result: Result, page_name: str) -> str:
    """Return the file name of the thumbnail of `page_name`. It depends on the pixels, so it is never stale."""
    return f"{compute_digest(result.pages.named_images or result.pages.images, page_name)[:20]}.webp"


def lock_results_directory(output_directory: Path) -> AbstractContextManager[None]:
    """Return a context manager that holds the exclusive lock for changing `output_directory`."""
    return hold_lock(output_directory / ".lock")


def read_result_file(path: Path) -> list[Result]:
    """Return the results in the file at `path`, which contains one result or a list of results."""
    with path.open("rb") as file:
        is_list = file.read(64).lstrip().startswith(b"[")
    if is_list:
        return read_versioned_file(ResultList, path, "a list of results", upgrade_results).root
    return [read_versioned_file(Result, path, "a result file", upgrade_result)]


def read_result_file_or_warn(path: Path) -> list[Result]:
    """Return the results in the file at `path`. If it is invalid or missing, warn and return an empty list."""
    try:
        return read_result_file(path)
    except (InputError, FileNotFoundError) as error:
        emit_warning(f"skipped a result file: {error}")
        return []


def find_result_files(directory: Path) -> Iterator[Path]:
    """Yield the JSON files below `directory` with a result's file name or header, except hidden and superseded ones."""
    for path in sorted(directory.rglob("*.json")):
        if any(part.startswith(".") or part == SUPERSEDED_DIRECTORY for part in path.relative_to(directory).parts):
            continue
        with path.open("rb") as file:
            if RESULT_FILENAME_PATTERN.search(path.name) or RESULT_HEADER_PATTERN.match(file.read(200)):
                yield path


def to_source_list(sources: ResultSources) -> list[ResultSource]:
    """Return `sources` as a list, whether it is a single source or an iterable."""
    return [sources] if isinstance(sources, str | os.PathLike | Result) else list(sources)


def read_results(sources: ResultSources) -> list[Result]:
    """Return the results in `sources`. Of several experiments with one run name and split, return the latest."""
    results = []
    for source in to_source_list(sources):
        if isinstance(source, Result):
            results.append(source)
        elif Path(source).is_dir():
            results += [result for path in find_result_files(Path(source)) for result in read_result_file(path)]
        elif Path(source).exists():
            results += read_result_file(Path(source))
        else:
            raise InputError(f"{source}: no such file or directory; create results with 'writerbench run' or 'score'")
    return select_latest_results(results)


def select_latest_results(results: Iterable[Result]) -> list[Result]:
    """Return the latest experiment for each run name and split, with one result per seed. Warn about the others."""
    latest: list[Result] = []
    for group in group_by_split(results):
        runs: dict[tuple[str, bool], dict[int, Result]] = defaultdict(dict)
        for result in sorted(group, key=attrgetter("provenance.created"))[::-1]:
            results_by_seed = runs[result.method, result.provenance.submitted]
            if causes := [cause for newer in results_by_seed.values() for cause in list_differences(newer, result)]:
                emit_warning(f"{result.label} occurs twice, with other {causes[0]}; using the newer result")
            elif has_different_scores(results_by_seed.setdefault(result.seed, result), result):
                emit_warning(f"{result.label} occurs twice, with other scores; using the newer result")
        selected_ids = {id(result) for results_by_seed in runs.values() for result in results_by_seed.values()}
        latest += {id(result): result for result in group if id(result) in selected_ids}.values()
    return latest


def group_by_split(results: Iterable[Result]) -> list[list[Result]]:
    """Group `results` by protocol and pages. One without pixel digests joins a group only if that is unambiguous."""
    get_pixel_digests = attrgetter("pages.images", "pages.named_images")
    groups_by_labels: dict[tuple[str, str], list[list[Result]]] = defaultdict(list)
    for result in sorted(results, key=lambda result: (not result.pages.named_images, not result.pages.images)):
        groups = groups_by_labels[result.protocol, result.pages.digest]
        compatible = [group for group in groups if group[0].pages.is_compatible_with(result.pages)]
        if len(compatible) > 1:
            compatible = [group for group in compatible if get_pixel_digests(group[0]) == get_pixel_digests(result)]
        if compatible:
            compatible[0].append(result)
        else:
            groups.append([result])
    return [group for groups in groups_by_labels.values() for group in groups]
