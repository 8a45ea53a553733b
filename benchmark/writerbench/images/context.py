"""The state that all steps of one command share: workers, the cache, and the image fingerprints."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from writerbench.images.image_file import ImageFile
from writerbench.images.sequence import Pages, PageWarnings
from writerbench.utils.cache import Cache, enforce_cache_limit
from writerbench.utils.errors import InputError, UnreadableImagesError
from writerbench.utils.filesystem import compute_digest
from writerbench.utils.logs import progress
from writerbench.utils.parallel import WorkerPool
from writerbench.utils.random_state import preserve_global_rng_states

if TYPE_CHECKING:
    from writerbench.images.fingerprints import ImageFingerprint


@dataclass
class RunContext:
    """The resources of one command, such as a run, a search or an export.

    Attributes:
        fingerprints: The fingerprint of each file that `compute_fingerprints` has received.
        reported_messages: The subjects of the messages that a command logs only once.
    """

    workers: WorkerPool
    cache: Cache
    device: str = "auto"
    seed: int = 0
    fingerprints: dict[ImageFile, "ImageFingerprint"] = field(default_factory=dict)
    reported_messages: set[str] = field(default_factory=set)

    @classmethod
    @contextmanager
    def open(
        cls,
        jobs: int | None = None,
        scheduler: str | None = None,
        cache: bool = True,
        device: str = "auto",
        seed: int = 0,
    ) -> Iterator[Self]:
        """Yield the context of one command. On exit, stop the workers, restore the RNG state and trim the cache."""
        with enforce_cache_limit(cache), preserve_global_rng_states(), WorkerPool(jobs, scheduler) as workers:
            yield cls(workers, Cache.open_default(cache), device, seed)

    def compute_fingerprints(self, files: Iterable[ImageFile]) -> None:
        """Add `files` to `fingerprints`. Raise `UnreadableImagesError` that lists every file that cannot be decoded."""
        new_files = dict.fromkeys(file for file in files if file not in self.fingerprints)
        self.compute_page_fingerprints(file.full_page for file in new_files)
        for file in new_files:
            if file not in self.fingerprints:
                self.fingerprints[file] = self.fingerprints[file.full_page].derive_variant(file)

    def compute_page_fingerprints(self, files: Iterable[ImageFile]) -> None:
        """Add the full, unperturbed pages `files` to `fingerprints`, from the cache or else by decoding them."""
        # Imported here, since scoring from labels alone needs no image library.
        from writerbench.images.fingerprints import ImageFingerprint, compute_file_cache_key, hash_image_source_code

        def compute_fingerprint(file: ImageFile) -> ImageFingerprint | InputError:
            try:
                return ImageFingerprint.from_file(file)
            except InputError as error:  # returned, so that every unreadable file is reported
                return error

        cache = self.cache.get_section("images", hash_image_source_code())
        keys = {file: compute_file_cache_key(file) for file in dict.fromkeys(files) if file not in self.fingerprints}
        for file, key in keys.items():
            if key and (data := cache.read_entry(key)):
                self.fingerprints[file] = ImageFingerprint.from_bytes(data)
        uncached_files, error_messages = [file for file in keys if file not in self.fingerprints], []
        outputs = self.workers.map_in_threads(compute_fingerprint, uncached_files, prefetch_count=4)
        for file, output in zip(uncached_files, progress(outputs, "Checking images", len(uncached_files)), strict=True):
            if isinstance(output, InputError):
                error_messages.append(str(output))
                continue
            self.fingerprints[file] = output
            if key := keys[file]:
                cache.write_entry(key, output.to_bytes())
        if error_messages:
            raise UnreadableImagesError("\n".join(error_messages))

    def get_shuffle_key(self, file: ImageFile) -> str:
        """Return a sort key that is independent of the name, label and position of `file`.

        It depends on `seed`, the page's pixels and `repr(file.change)`. All lines of a page have the same key.
        """
        return compute_digest(self.seed, self.fingerprints[file].pixel_digest, *([file.change] if file.change else []))

    def resolve_polarity(self, file: ImageFile) -> ImageFile:
        """Return `file` with `ink` set from its fingerprint, so that reading it does not detect the polarity again."""
        return replace(file, ink="light" if self.fingerprints[file].is_inverted else "dark")

    def get_pixel_key(self, file: ImageFile) -> str:
        """Return a key of the page's pixels, line box and condition, which is the same on every machine."""
        return compute_digest(self.fingerprints[file].pixel_digest, file.line, str(file.change))

    def create_pages(
        self,
        files: Sequence[ImageFile],
        colour: bool,
        page_warnings: PageWarnings | None = None,
        use_workers: bool = True,
    ) -> Pages:
        """Return `files` as the sequence that a method receives. It records warnings in `page_warnings`."""
        resolved = [self.resolve_polarity(file) for file in files]
        keys = (f"{self.seed} {self.get_pixel_key(file)}" for file in files)
        return Pages(resolved, self.workers, colour, page_warnings, dict(zip(resolved, keys, strict=True)), use_workers)
