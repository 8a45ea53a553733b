"""`submit`: write an entry for a public leaderboard, from a method or from a file."""

import platform
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from pydantic import ValidationError

from writerbench import __version__
from writerbench.api.embed import embed_dataset
from writerbench.api.score import describe_training, read_submission
from writerbench.datasets.loading import DatasetLike
from writerbench.evaluation.postprocessing import parse_postprocessors
from writerbench.evaluation.scorer import RunMetadata
from writerbench.images.context import RunContext
from writerbench.leaderboard import entry_data
from writerbench.leaderboard.conversion import convert_submission
from writerbench.leaderboard.destination import Destination
from writerbench.leaderboard.entry import METADATA_FILE_NAME, UNKNOWN, Entry, get_current_time
from writerbench.methods.interface import DistanceSpec
from writerbench.methods.run_key import RunKey
from writerbench.methods.spec import MethodSpec
from writerbench.results.schema import Provenance, TrainingProvenance
from writerbench.submissions.submission_loader import load_submission
from writerbench.utils.devices import describe_hardware
from writerbench.utils.errors import InputError, prefix_errors
from writerbench.utils.filesystem import AnyPath, write_atomically
from writerbench.utils.logs import logger
from writerbench.utils.toml_files import format_validation_error

INHERITED_FIELDS = ("github_user", "description", "code_url", "paper_url")
RERANK_OPTIONS = "--then rerank for the built-in re-ranking, or --then file.py:function for your own"


def submit(
    pages: AnyPath,
    method: Any = None,
    *,
    file: AnyPath | None = None,
    name: str,
    author: str,
    out: AnyPath,
    github_user: str = "",
    description: str = "",
    code_url: str = "",
    paper_url: str = "",
    hardware: str | None = None,
    trained_on: str | None = None,
    saw_test: bool = False,
    reranked: bool = False,
    kind: str | None = None,
    metric: DistanceSpec | None = None,
    then: Any = None,
    train_on: DatasetLike | None = None,
    replace: bool = False,
    device: str = "auto",
    jobs: int | None = None,
    seed: int = 0,
    cache: bool = True,
) -> Path:
    """Write a leaderboard entry: a directory with `submission.toml` and `data.npz`. This needs no labels.

    Args:
        pages: The directory of exported test pages.
        method: As for `run`. Exactly one of `method` and `file` is required.
        file: Embeddings, a matrix or ranked lists for all `pages`, in any format that `score` reads.
        name: The entry's name in the tables.
        author: Who submits it.
        out: The leaderboard's `submissions` directory, or its root.
        github_user: The GitHub account whose pull requests may change the entry later.
        description: A description of the method.
        code_url: The URL of its code.
        paper_url: The URL of its paper.
        hardware: The hardware that computed the data. For a `method` it is recorded by default.
        trained_on: The training data other than `train_on`, separated by semicolons, or "none". By default,
            what the method declares.
        saw_test: Whether the method was fitted on the test pages. A fit by this function is recorded anyway.
        reranked: Whether the data is re-ranked. A re-ranking in `then` is recorded anyway.
        kind: As for `score`.
        metric: As for `score`.
        then: As for `run`. The entry holds the output of the last post-processor.
        train_on: As for `run`.
        replace: Whether to overwrite an entry of the same name. Its account, description and URLs are the defaults.
        device: As for `run`.
        jobs: As for `run`.
        seed: As for `run`.
        cache: As for `run`.

    Returns:
        The entry's directory.
    """
    if (method is None) == (file is None):
        raise InputError(f"exactly one of method and file is required, got {'neither' if file is None else 'both'}")
    if file is not None and train_on:
        raise InputError("train_on fits a method, and cannot be used with file; use trained_on to name training data")
    fields: dict[str, Any] = {"name": name, "author": author, "github_user": github_user, "description": description}
    fields |= {"code_url": code_url, "paper_url": paper_url, "hardware": hardware or UNKNOWN}
    fields |= {"created": get_current_time(), "reranked": reranked, "saw_test": saw_test}
    draft = create_entry(fields | {"kind": "distances", "training_data": split_training_data(trained_on)})
    destination = Destination.from_directory(Path(out))
    directory, previous = destination.directory / draft.directory_name, destination.find_previous_entry(draft, replace)
    if previous:
        fields |= {key: fields[key] or getattr(previous, key) for key in INHERITED_FIELDS}
    dataset, max_size_mb = destination.load_pages(Path(pages)), destination.max_size_mb

    with RunContext.open(jobs, None, cache, device, seed) as context, tempfile.TemporaryDirectory() as temporary:
        postprocessors = parse_postprocessors(then, seed, device)
        versions = {"writerbench": __version__}
        path = Path(file or Path(temporary, "embeddings.npz"))
        if method is not None:
            spec = MethodSpec.parse(method, seed, device)
            _, fitted = embed_dataset(spec, dataset, path, train_on, None, context)
            metric = metric or fitted.method.metric
            versions |= {"python": platform.python_version(), "numpy": np.__version__, **spec.code.get_versions()}
            run_key = RunKey(spec.get_run_name(), postprocessors=tuple(stage.name for stage in postprocessors))
            fields |= {"method": run_key.name, "hardware": hardware or describe_hardware(spec.device)}
            submission = load_submission(path, dataset, kind, metric, None)
            if fitted.method.rerank and not postprocessors:
                logger.info(f"The entry is not re-ranked; for that, add {RERANK_OPTIONS}")
        else:
            submission = read_submission(path, dataset, kind, metric, None, postprocessors)
        training = describe_training(submission, trained_on, saw_test)
        run = RunMetadata(RunKey(name, seed=seed), training, Provenance(origin=name, asked_as=name), reranked)
        with prefix_errors(path) if file else nullcontext():
            run, data = convert_submission(submission, run, postprocessors, context, max_size_mb)

    fields |= {"kind": data.kind, "metric": data.metric, "reranked": run.reranked, "saw_test": run.training.saw_test}
    fields["versions"] = [f"{library} {version}" for library, version in versions.items()]
    entry = create_entry(fields | {"training_data": list_training_data(training, run.training)})
    content = entry_data.encode_data_file(dataset.names, data.values)
    entry_data.validate_size(len(content), max_size_mb)
    write_atomically(directory / entry_data.DATA_FILE_NAME, content)
    write_atomically(directory / METADATA_FILE_NAME, tomli_w.dumps(entry.model_dump(exclude_none=True)))
    destination.report_flags(entry, previous)
    return directory


def create_entry(fields: dict[str, Any]) -> Entry:
    """Return the entry with `fields`. Raise `InputError` with the invalid field."""
    try:
        return Entry.model_validate(fields)
    except ValidationError as error:
        raise InputError(format_validation_error(error)) from None


def split_training_data(text: str | None) -> list[str]:
    """Return the names in `text`, which are separated by semicolons, except "none"."""
    return [name for name in map(str.strip, (text or "").split(";")) if name.lower() not in ("", "none")]


def list_training_data(training: TrainingProvenance, final_training: TrainingProvenance) -> list[str]:
    """Return the names of the data in the method's `training` and the post-processors' `final_training`.

    The test pages are omitted. A method that neither declares its training data nor has a `fit` may have unknown
    pretrained weights.
    """
    is_unknown = training.declared is None and training.fitted_on is None
    declared_names = [UNKNOWN] if is_unknown else split_training_data(training.declared)
    summaries = training.fitted_on, final_training.fitted_on
    fitted_names = [summary.dataset for summary in summaries if summary and summary.dataset]
    return list(dict.fromkeys([*declared_names, *fitted_names]))
