"""Normalisation and lookup of page names, which users may write without directories or extension."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from writerbench.images.image_file import IMAGE_SUFFIXES
from writerbench.utils.delimited import normalize_text

IMAGE_SUFFIX_PATTERN = re.compile(
    rf"(?<=[^/])(?:{'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})(?=(?:#\d+)?$)", re.IGNORECASE
)


def normalize_page_name(text: str) -> str:
    r"""Return the POSIX or Windows path `text` with normalised Unicode, forward slashes and no leading `./`.

    >>> normalize_page_name(".\\anna\\1.png")
    'anna/1.png'
    """
    return normalize_text(text).replace("\\", "/").removeprefix("./")


def remove_image_extension(name: str) -> str:
    """Return `name` without its image extension. Any other suffix, and a page number such as `#2`, is retained."""
    return IMAGE_SUFFIX_PATTERN.sub("", name)


def is_image_name(text: str) -> bool:
    """Return whether `text` ends in an image extension, optionally followed by a page number."""
    return IMAGE_SUFFIX_PATTERN.search(text) is not None


def list_path_suffixes(name: str) -> list[str]:
    """Return each trailing subpath of `name` without its extension, longest first.

    >>> list_path_suffixes("scans/anna/1.png")
    ['scans/anna/1', 'anna/1', '1']
    """
    components = remove_image_extension(name).split("/")
    return ["/".join(components[start:]) for start in range(len(components))]


class PageNameIndex:
    """An index of page names, searched with or without directories and extension. Specified directories must match."""

    def __init__(self, names: Iterable[str]) -> None:
        self.index_by_name = {name: index for index, name in enumerate(names)}

    @cached_property
    def inexact_indices(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """The page indices by name without extension, and by path suffix. Exact lookups never build these."""
        by_stem, by_suffix = defaultdict(list), defaultdict(list)
        for name, index in self.index_by_name.items():
            suffixes = list_path_suffixes(name)
            by_stem[suffixes[0]].append(index)
            for suffix in suffixes:
                by_suffix[suffix].append(index)
        return by_stem, by_suffix

    def find_candidates(self, text: str) -> list[int]:
        """Return the indices of the pages that the name `text` may refer to: only one if it matches exactly."""
        name = normalize_page_name(text)
        if name in self.index_by_name:
            return [self.index_by_name[name]]
        by_stem, by_suffix = self.inexact_indices
        suffixes = list_path_suffixes(name)
        return next((by_stem[suffix] for suffix in suffixes if suffix in by_stem), by_suffix.get(suffixes[0], []))
