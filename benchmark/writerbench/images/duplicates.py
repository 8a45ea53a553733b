"""Find duplicate images: candidates come from their sketches, and are confirmed by their pixels."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from writerbench.images.context import RunContext
from writerbench.images.fingerprints import hash_image_source_code
from writerbench.images.image_file import ImageFile
from writerbench.images.sketches import (
    MAX_DUPLICATE_DIFFERENCE,
    MAX_FORM_DIFFERENCE,
    DuplicateCandidate,
    find_candidates,
)
from writerbench.images.stroke_comparison import has_same_strokes
from writerbench.utils.errors import format_truncated_list
from writerbench.utils.filesystem import compute_digest
from writerbench.utils.logs import emit_warning, progress


def find_duplicate_pairs(files: Sequence[ImageFile], context: RunContext) -> list[tuple[int, int]]:
    """Return the pairs of indices into `files` that are duplicates. Of many duplicates, each is in some pair."""
    digests = [context.fingerprints[file].pixel_digest for file in files]
    first_indices: dict[str, int] = {}
    pairs = [(first_indices.setdefault(digest, index), index) for index, digest in enumerate(digests)]
    indices = list(first_indices.values())
    distinct_files = [files[index] for index in indices]

    def search_pairs() -> list[tuple[int, int]]:
        candidates = find_candidates([context.fingerprints[file].sketch for file in distinct_files])
        return confirm_candidates(candidates, distinct_files, distinct_files, context)

    similar_pairs = run_cached_search(list(first_indices), search_pairs, context)
    pairs += [(indices[first], indices[second]) for first, second in similar_pairs]
    return [(first, second) for first, second in pairs if first != second]


def find_duplicates_of_sketches(
    sketches: Mapping[str, bytes], files: Sequence[ImageFile], context: RunContext
) -> list[int]:
    """Return the indices of those `files` that duplicate one of `sketches`, which are keyed by pixel digest.

    If the image of any sketch is not available, as with a saved fit, the sketches alone decide.
    """
    files_by_digest = {
        fingerprint.pixel_digest: file for file, fingerprint in context.fingerprints.items() if file == file.full_page
    }
    other_files = [files_by_digest[digest] for digest in sketches if digest in files_by_digest]
    has_images = len(other_files) == len(sketches)

    def search_duplicates() -> tuple[list[int], list[int]]:
        candidates = find_candidates([context.fingerprints[file].sketch for file in files], list(sketches.values()))
        if has_images:
            return sorted({index for index, _ in confirm_candidates(candidates, files, other_files, context)}), []
        matched = {pair.first_index for pair in candidates if pair.difference <= MAX_DUPLICATE_DIFFERENCE}
        form_indices = find_printed_forms(files, context) if matched else set()
        return sorted(matched - form_indices), sorted(matched & form_indices)

    key = [[context.fingerprints[file].pixel_digest for file in files], list(sketches), has_images]
    duplicate_indices, ambiguous_indices = run_cached_search(key, search_duplicates, context)
    if ambiguous_indices:
        names = format_truncated_list(files[index] for index in ambiguous_indices)
        emit_warning(
            f"these pages share a printed form with the fit's training pages, and may be copies of them: {names}"
        )
    return duplicate_indices


def find_printed_forms(files: Sequence[ImageFile], context: RunContext) -> set[int]:
    """Return the indices of those `files` whose sketch nearly equals another's, although they are not duplicates."""
    duplicate_indices = {index for pair in find_duplicate_pairs(files, context) for index in pair}
    candidates = find_candidates([context.fingerprints[file].sketch for file in files])
    pairs = [(pair.first_index, pair.second_index) for pair in candidates if pair.difference <= MAX_FORM_DIFFERENCE]
    return {index for pair in pairs if not duplicate_indices.issuperset(pair) for index in pair}


def confirm_candidates(
    candidates: list[DuplicateCandidate],
    files: Sequence[ImageFile],
    other_files: Sequence[ImageFile],
    context: RunContext,
) -> list[tuple[int, int]]:
    """Return the indices into `files` and `other_files` of those `candidates` whose images have the same strokes."""

    def is_duplicate(pair: DuplicateCandidate) -> bool:
        first, second = map(context.resolve_polarity, (files[pair.first_index], other_files[pair.second_index]))
        return has_same_strokes(first.read(), second.read(), pair.transform)

    mask = progress(context.workers.map_in_threads(is_duplicate, candidates), "Comparing", len(candidates), "pair")
    return [(pair.first_index, pair.second_index) for pair, is_match in zip(candidates, mask, strict=True) if is_match]


def run_cached_search(key: object, search: Callable[[], Any], context: RunContext) -> Any:
    """Return the JSON result of `search`, which is cached under `key`."""
    cache, entry_key = context.cache.get_section("copies", hash_image_source_code()), compute_digest(key)
    if (data := cache.read_entry(entry_key)) is None:
        data = json.dumps(search()).encode()
        cache.write_entry(entry_key, data)
    return json.loads(data)
