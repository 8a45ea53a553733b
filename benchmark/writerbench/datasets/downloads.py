"""Resumable HTTP downloads with retries and checksum verification."""

import hashlib
import math
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import requests
import urllib3
from requests.adapters import HTTPAdapter

from writerbench import __version__
from writerbench.datasets.declaration import Archive, ZenodoRecord
from writerbench.utils.errors import InputError, format_truncated_list
from writerbench.utils.logs import logger, progress

# Zenodo rejects the default User-Agent of HTTP libraries.
USER_AGENT = f"writerbench/{__version__} (benchmarks for handwriting writer identification)"
TIMEOUT_SECONDS = 60
# Zenodo allows guests 60 requests a minute. Without a Retry-After, these retries wait two minutes in total.
STATUS_RETRIES, CONNECTION_RETRIES, BACKOFF_SECONDS = 7, 2, 1
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
MEGABYTE = 1_000_000


@dataclass(frozen=True)
class RemoteFile:
    """A file to download. `checksum` is `algorithm:hexdigest`; `size` is in bytes, or 0 if it is unknown."""

    name: str
    url: str
    checksum: str
    size: int = 0


class DownloadInterruptedError(InputError):
    """The connection failed or closed early. The bytes received so far stay on disk."""


class LoggingRetry(urllib3.Retry):
    """A retry policy that logs the cause and the duration of each delay."""

    def sleep(self, response: Any = None) -> None:
        """Wait for the server's `Retry-After`, or else with exponential backoff."""
        seconds = (response and self.get_retry_after(response)) or self.get_backoff_time()
        cause = f"The server returned {response.status}" if response else "The connection failed"
        logger.info(f"{cause}; retrying in {seconds:.0f} s")
        super().sleep(response)


@contextmanager
def open_url(url: str, start: int = 0) -> Iterator[requests.Response]:
    """Yield the streamed response for `url` from byte `start`, after retries. The status is 2xx, or 416."""
    retry = LoggingRetry(
        total=STATUS_RETRIES,
        connect=CONNECTION_RETRIES,
        read=CONNECTION_RETRIES,
        other=0,
        status_forcelist=TRANSIENT_STATUSES,
        backoff_factor=BACKOFF_SECONDS,
        raise_on_status=False,
    )
    session = requests.Session()
    session.headers.update({"User-Agent": USER_AGENT, "Accept-Encoding": "identity"})
    if start:
        session.headers["Range"] = f"bytes={start}-"
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    verify = ssl.get_default_verify_paths().cafile or True  # the system's certificates, which may include a proxy's
    try:
        with session, session.get(url, stream=True, timeout=TIMEOUT_SECONDS, verify=verify) as response:
            if not (response.ok or (start and response.status_code == requests.codes.range_not_satisfiable)):
                raise InputError(f"{url}: the server returned {response.status_code} {response.reason}")
            response.raw.enforce_content_length = False  # so that the bytes before an interruption are delivered
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise DownloadInterruptedError(f"{url}: download failed ({error})") from None


def list_remote_files(archive: Archive | ZenodoRecord) -> list[RemoteFile]:
    """Return the files of `archive`. For a `ZenodoRecord`, request their sizes and checksums from its API."""
    if isinstance(archive, Archive):
        return [RemoteFile(unquote(archive.url.rpartition("/")[2]), archive.url, f"sha256:{archive.sha256}")]
    url = f"{archive.server}/api/records/{archive.number}"
    with open_url(url) as response:
        try:
            files = [parse_zenodo_file(archive, entry) for entry in response.json()["files"]]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{url}: the response is not a file list; check for a proxy or a login page") from None
    files = [file for file in files if file.size]  # an empty file is a placeholder, or a failed upload
    selected = []
    for pattern in archive.files:
        matches = [file for file in files if re.fullmatch(pattern, file.name) and Path(file.name).name == file.name]
        if not matches:
            available_names = format_truncated_list((file.name for file in files), 20)
            raise InputError(f"{url}: no file matches {pattern}; the record has {available_names}")
        selected += matches
    return list(dict.fromkeys(selected))


def parse_zenodo_file(record: ZenodoRecord, entry: dict[str, str]) -> RemoteFile:
    """Return the file that `entry`, an item of the API response for `record`, describes.

    Zenodo has used two schemas: `key`, `size` and `md5:hexdigest`; or `filename`, `filesize` and a bare hexdigest.
    """
    name, size = entry.get("key") or entry["filename"], entry["size" if "size" in entry else "filesize"]
    url = f"{record.server}/records/{record.number}/files/{quote(name)}?download=1"
    return RemoteFile(name, url, f"md5:{entry['checksum'].removeprefix('md5:')}", int(size))


def download_file(file: RemoteFile, directory: Path) -> Path:
    """Download `file` into `directory`, verify its checksum, and return its path.

    An interrupted download is resumed as long as each attempt receives more bytes.
    """
    path, partial_path = directory / file.name, directory / f"{file.name}.part"
    if path.exists() and has_valid_checksum(path, file):
        return path
    partial_path.touch()
    while (start := partial_path.stat().st_size) < (file.size or math.inf):
        try:
            resume_download(file, partial_path, start)
            break
        except DownloadInterruptedError as error:
            received_size = partial_path.stat().st_size
            if received_size <= start:
                raise InputError(f"{error}; fetch again to resume, or copy {file.name} into {directory}") from None
            logger.info(f"{file.name}: the connection was interrupted; resuming at {received_size / MEGABYTE:.0f} MB")
    if not has_valid_checksum(partial_path, file):
        partial_path.unlink()
        raise InputError(f"{file.url}: the download does not match its checksum, and was discarded; try again")
    return partial_path.replace(path)


def has_valid_checksum(path: Path, file: RemoteFile) -> bool:
    """Return whether the content at `path` has the checksum of `file`."""
    algorithm, _, expected_digest = file.checksum.partition(":")
    with path.open("rb") as stream:
        checksum = hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return checksum.hexdigest() == expected_digest.lower()


def resume_download(file: RemoteFile, partial_path: Path, existing_size: int) -> None:
    """Append the remainder of `file` to the `existing_size` bytes at `partial_path`.

    If the server ignores the Range header, the file is rewritten from the start.
    """
    with open_url(file.url, existing_size) as response, partial_path.open("r+b") as stream:
        if not response.ok:  # status 416: no bytes remain
            return
        content_range = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
        start = min(int(content_range[1]), existing_size) if content_range else 0
        end = file.size or start + int(response.headers.get("Content-Length", 0))
        stream.seek(stream.truncate(start))
        chunks = response.iter_content(MEGABYTE)
        stream.writelines(progress(chunks, file.name, -(-end // MEGABYTE), unit="MB", done=start // MEGABYTE))
        if stream.tell() < end:
            raise DownloadInterruptedError(f"{file.url}: interrupted after {stream.tell()} of {end} bytes")
