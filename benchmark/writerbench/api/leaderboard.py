"""`init_leaderboard`, `validate_leaderboard` and `build_leaderboard`: run a public contest."""

from pathlib import Path
from typing import TYPE_CHECKING

from writerbench.datasets.export_manifest import read_export_manifest, read_manifest_file
from writerbench.leaderboard.board import SUBMISSIONS_DIRECTORY, Board, BoardConfig
from writerbench.leaderboard.validation import InvalidEntry, iter_entries, validate_changes
from writerbench.utils.errors import InputError
from writerbench.utils.filesystem import AnyPath, prepare_output_directory, write_atomically
from writerbench.utils.logs import emit_warning, logger

if TYPE_CHECKING:
    from writerbench.reporting.report import Report


def validate_key_location(key_path: Path, *public_directories: Path) -> None:
    """Raise `InputError` if the key at `key_path` is missing, or is inside any of `public_directories`."""
    if not key_path.is_file():
        raise InputError(f"{key_path}: no such file; the key is the .key.json file that 'writerbench export' wrote")
    for directory in public_directories:
        if key_path.resolve().is_relative_to(directory.resolve()):
            raise InputError(f"{key_path} holds the labels, and must be outside {directory}, which is published")


def init_leaderboard(board: AnyPath, key: AnyPath, *, title: str | None = None) -> Path:
    """Write the repository of a new public leaderboard, with a README for entrants and a GitHub workflow.

    Args:
        board: A new or empty directory. It may already have a `.git`.
        key: The key that `export` wrote. It must be outside `board`, and nothing of its labels is written there.
        title: The contest's title; by default, derived from the data set's name.

    Returns:
        The path of a file beside `key` with the workflow's secrets, for `gh secret set --env-file`. Keep it private.
    """
    from writerbench.leaderboard.repository import build_repository_files, encode_secrets

    directory, key_path = Path(board), Path(key)
    validate_key_location(key_path, directory)
    if directory.exists() and any(path.name != ".git" for path in directory.iterdir()):
        raise InputError(f"{directory} is not empty; create the leaderboard in a new directory")
    manifest = read_manifest_file(key_path)
    title = " ".join((title or f"Writer retrieval on {manifest.dataset}").split()) or manifest.dataset
    config = BoardConfig(title=title, contest_training_data=[f"{manifest.dataset}:train", f"{manifest.dataset}-train"])
    secrets = encode_secrets(manifest)
    for name, content in build_repository_files(config, list(manifest.names), list(secrets)).items():
        write_atomically(directory / name, content)
    secrets_path = key_path.with_suffix(".secrets.env")
    write_atomically(secrets_path, "".join(f"{name}={value}\n" for name, value in secrets.items()))
    return secrets_path


def validate_leaderboard(board: AnyPath, *, base: AnyPath | None = None, github_user: str | None = None) -> list[str]:
    """Check the files, metadata and data of a leaderboard's entries. This needs no key.

    Args:
        board: The leaderboard's directory.
        base: A checkout of the branch that a pull request targets. Then only the entries that differ from it are
            reported, and a difference in any other file is an error.
        github_user: The author of the pull request, who may change the entries that have this `github_user`.

    Returns:
        The names of the valid entries; with `base`, of the new and changed ones.

    Raises:
        InputError: An entry is invalid. The message has a line for each, with the file and the field.
    """
    directory = Path(board)
    if base is not None:
        Board.from_directory(Path(base))
    elif github_user:
        raise InputError("github_user requires base: ownership is checked only for the entries that differ from it")
    changed_names = None if base is None else validate_changes(directory, Path(base), github_user)
    errors = [f"{path.name}: a key holds the labels; remove it" for path in directory.glob("*.key.*")]
    valid_names = []
    for item in iter_entries(Board.from_directory(directory), is_new=(changed_names or set()).__contains__):
        directory_name = item.directory_name if isinstance(item, InvalidEntry) else item.entry.directory_name
        if changed_names is not None and directory_name not in changed_names:
            continue
        if isinstance(item, InvalidEntry):
            errors.append(item.error)
            continue
        valid_names.append(item.entry.name)
        if github_user and item.entry.github_user.lower() != github_user.lower():
            emit_warning(
                f"{SUBMISSIONS_DIRECTORY}/{directory_name}: github_user is {item.entry.github_user!r}, "
                f"so {github_user} cannot change this entry later"
            )
    if errors:
        raise InputError("\n".join(errors))
    return valid_names


def build_leaderboard(board: AnyPath, key: AnyPath, out: AnyPath) -> "Report":
    """Score every entry of a leaderboard from its data, and write the static site.

    An invalid entry gets a warning and is listed on the site with its error. No output names a real page or writer.

    Args:
        board: The leaderboard's directory.
        key: The key that the leaderboard was created with.
        out: The directory for `index.html`, `leaderboard.csv` and `leaderboard.json`.

    Returns:
        The site's tables, as `table` returns them.
    """
    from writerbench.leaderboard.entry_scoring import EntryScorer
    from writerbench.leaderboard.site_files import write_site

    repository = Board.from_directory(Path(board))
    validate_key_location(Path(key), repository.directory, Path(out))
    scorer = EntryScorer(repository, read_export_manifest(Path(key)))
    site_directory = prepare_output_directory(out)
    results, entries, invalid_entries = [], [], []
    for item in iter_entries(repository):
        if isinstance(item, InvalidEntry):
            invalid_entries.append(item)
            continue
        try:
            results += list(scorer.score_entry(item.entry, item.values))
            entries.append(item.entry)
        except InputError as error:
            name = item.entry.directory_name
            invalid_entries.append(InvalidEntry(name, f"{SUBMISSIONS_DIRECTORY}/{name}: {error}"))
    for invalid_entry in invalid_entries:
        emit_warning(f"not scored: {invalid_entry.error}")
    report = write_site(site_directory, repository.config, results, entries, invalid_entries)
    logger.info(f"Scored {len(entries)} of {len(entries) + len(invalid_entries)} entries; the site is in {out}")
    return report
