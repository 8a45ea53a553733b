"""Load a submitted file. Its suffix selects the reader, and any unknown suffix means text."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from writerbench.datasets.dataset import Dataset
from writerbench.methods.interface import DistanceSpec, validate_distance
from writerbench.submissions.input_type import infer_input_type
from writerbench.submissions.numpy_reader import read_numpy_submission
from writerbench.submissions.parsed_submission import NPZ_EXAMPLE, NameResolver
from writerbench.submissions.submission import Submission
from writerbench.submissions.text_reader import read_text_submission
from writerbench.utils.errors import InputError

MAX_UNPACKED_BYTES = 12_000_000_000  # a 20,000 x 20,000 matrix as np.savetxt writes it
UNSUPPORTED_FORMATS = {
    "a spreadsheet": ".xlsx .xlsm .xls .ods .numbers",
    "a Parquet or Arrow table": ".parquet .pq .feather .arrow",
    "a MATLAB file": ".mat",
    "a PyTorch file": ".pt .pth",
    "a safetensors file": ".safetensors",
    "a pickle": ".pkl .pickle .joblib",
    "an HDF5 file": ".h5 .hdf5",
    "an R data file": ".rds .rdata .rda",
    "JSON": ".json .jsonl",
    "an archive other than zip": ".gz .tgz .bz2 .xz .zst .7z .rar .tar",
}


def load_submission(
    path: Path, dataset: Dataset, kind: str | None, metric: DistanceSpec | None, unit: str | None
) -> Submission:
    """Read the file at `path` and match its rows to `dataset`. The other arguments are the options of `score`.

    The `dataset` of the result has the unit and the condition that `embed` recorded in the file, if any.
    """
    with open_submitted_file(path) as file:
        suffix = file.suffix.lower()
        for description, suffixes in UNSUPPORTED_FORMATS.items():
            if suffix in suffixes.split():
                raise InputError(f"{description} is not supported; save it as CSV, or with {NPZ_EXAMPLE}")
        if suffix in (".npy", ".npz"):
            parsed = read_numpy_submission(file, dataset, unit)
        else:
            parsed = read_text_submission(file, NameResolver(dataset), kind)
    metric = metric or (parsed.metadata.metric if parsed.metadata else "cosine")
    if metric is None:
        raise InputError("its method has a custom metric, which the file cannot store; specify --metric")
    return Submission(parsed, infer_input_type(parsed, kind), validate_distance(metric))


@contextmanager
def open_submitted_file(path: Path) -> Iterator[Path | zipfile.Path]:
    """Yield `path`, or the only file in it if it is a zip archive. Hidden files in an archive are ignored."""
    if not path.is_file():
        raise InputError("no such file")
    if path.suffix.lower() != ".zip":
        yield path
        return
    try:
        with zipfile.ZipFile(path) as archive:
            members = [info for info in archive.infolist() if info.filename.rpartition("/")[2][:1] not in ("", ".")]
            if len(members) != 1:
                raise InputError(
                    f"the archive must contain exactly one file, got {len(members)}; zip only the submission"
                )
            if members[0].file_size > MAX_UNPACKED_BYTES:
                raise InputError(f"unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB")
            yield zipfile.Path(archive, members[0].filename)
    except (zipfile.BadZipFile, RuntimeError, zlib.error, EOFError) as error:
        raise InputError(f"cannot be unzipped ({error})") from None
