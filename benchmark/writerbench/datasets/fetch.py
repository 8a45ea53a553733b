"""Download, verify and unpack a data set. Its directory is created only when the data set is complete and loads."""

import shutil
import subprocess
import zipfile
import zlib
from pathlib import Path

from writerbench.datasets.declaration import DatasetDeclaration
from writerbench.datasets.downloads import RemoteFile, download_file, list_remote_files
from writerbench.datasets.loading import read_declared_dataset
from writerbench.datasets.registry import find_declaration, get_registered_datasets
from writerbench.utils.errors import InputError, MethodError
from writerbench.utils.filesystem import get_data_directory, prepare_output_directory
from writerbench.utils.locks import hold_lock
from writerbench.utils.logs import logger

# Each unpacks into the working directory. bsdtar is last, as it cannot read solid archives.
RAR_PROGRAMS = {
    "unar": ["-quiet", "-no-directory"],
    "unrar": ["x", "-idq", "-y"],
    "7zz": ["x", "-y"],
    "7z": ["x", "-y"],
    "bsdtar": ["-xf"],
}


def find_declarations(names: list[str]) -> list[DatasetDeclaration]:
    """Return the declaration of each of `names`. An unknown name raises `InputError` before any download starts."""
    declarations = {name: find_declaration(name) for name in names}
    if unknown_names := [name for name, declaration in declarations.items() if declaration is None]:
        public_names = ", ".join(name for name, declaration in get_registered_datasets().items() if declaration.origin)
        raise InputError(f"nothing to fetch for {unknown_names[0]!r}; the public data sets are {public_names}")
    return list(filter(None, declarations.values()))


def fetch_dataset(declaration: DatasetDeclaration) -> str:
    """Install the data set of `declaration` in the data directory, and return a message with its path and terms.

    If there is nothing to download, the message has the manual instructions instead.
    """
    name, origin, target = declaration.name, declaration.origin, get_data_directory() / declaration.name
    if origin is None:
        raise InputError(f"nothing to fetch for {name}: its declaration has no origin")
    attribution = f"  Terms: {origin.terms}\n  Cite: {origin.citation}"
    if target.exists() and any(target.iterdir()):
        return f"{name} is already in {target}\n{attribution}"
    if not origin.archives:
        return (
            f"{name} cannot be downloaded automatically. {origin.instructions}.\n"
            f"  Unpack into: {target}\n  Expected, at any depth: {declaration.layout}\n{attribution}"
        )
    download_directory = prepare_output_directory(get_data_directory() / ".downloads")
    with hold_lock(download_directory / f"{name}.lock"):
        if not (target.exists() and any(target.iterdir())):  # another fetch may have finished meanwhile
            files = [file for archive in origin.archives for file in list_remote_files(archive)]
            check_disk_space(name, files, download_directory)
            install_dataset(declaration, [download_file(file, download_directory) for file in files], target)
    return f"{name} is now in {target}\n{attribution}" + (f"\n  {origin.instructions}." if origin.instructions else "")


def check_disk_space(name: str, files: list[RemoteFile], directory: Path) -> None:
    """Log the size of `files`. Raise `InputError` if `directory` lacks the space for them and their contents."""
    size, file_names = sum(file.size for file in files), ", ".join(file.name for file in files)
    logger.info(f"Downloading {name}: {file_names}" + (f"; {format_byte_size(size)} in total" if size else ""))
    paths = [directory / f"{file.name}{suffix}" for file in files for suffix in ("", ".part")]
    required_size = 2 * size - sum(path.stat().st_size for path in paths if path.exists())
    free_size = shutil.disk_usage(directory).free
    if required_size > free_size:
        raise InputError(
            f"{name} needs {format_byte_size(required_size)} to download and unpack, and {directory} has "
            f"{format_byte_size(free_size)} free; set WRITERBENCH_DATA to use another data directory"
        )


def format_byte_size(size: int) -> str:
    """Return `size`, in bytes, as text in decimal MB or GB."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def install_dataset(declaration: DatasetDeclaration, download_paths: list[Path], target: Path) -> None:
    """Unpack `download_paths`, and move the contents to `target` if they load. Otherwise keep both for the user."""
    staging_directory = download_paths[0].parent / f"{declaration.name}.unpacked"
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    for path in download_paths:
        if path.suffix.lower() in (".zip", ".rar"):
            unpack_archive(path, staging_directory / path.stem)
        else:
            shutil.copyfile(path, staging_directory / path.name)
    try:
        read_declared_dataset(declaration, staging_directory, with_images=True)
    except (InputError, MethodError) as error:
        raise InputError(
            f"{error}\nThe download is verified and kept. It is unpacked in {staging_directory}: "
            f"fix the error there, and move that directory to {target}"
        ) from None
    if target.exists():
        target.rmdir()
    staging_directory.rename(target)
    for path in download_paths:
        path.unlink()


def unpack_archive(archive: Path, output_directory: Path) -> None:
    """Unpack `archive` into the new `output_directory`. Reject symbolic links, which could point outside it."""
    output_directory.mkdir(parents=True)
    if archive.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(archive) as zip_file:
                zip_file.extractall(output_directory)  # drops absolute paths and '..', and creates no links
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # RuntimeError: unsupported compression
            raise InputError(f"{archive} is verified and kept, but cannot be unzipped ({error})") from None
    else:
        unpack_rar(archive, output_directory)
    if any(path.is_symlink() for path in output_directory.rglob("*")):
        shutil.rmtree(output_directory)
        raise InputError(f"{archive} contains symbolic links, and was not unpacked")


def unpack_rar(archive: Path, output_directory: Path) -> None:
    """Unpack `archive` with the first of `RAR_PROGRAMS` that succeeds. Not every build of 7-Zip reads RAR."""
    for program, arguments in RAR_PROGRAMS.items():
        if not (executable := shutil.which(program)):
            continue
        command = [executable, *arguments, str(archive.resolve())]
        if subprocess.run(command, cwd=output_directory, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0:
            return
        shutil.rmtree(output_directory)
        output_directory.mkdir()
    raise InputError(
        f"{archive} is verified and kept, but no installed program can unpack it. Install unar "
        "('apt install unar', 'brew install unar'), unrar or 7-Zip, and fetch again"
    )
