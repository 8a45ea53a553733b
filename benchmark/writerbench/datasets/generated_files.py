"""Recognise the images that writerbench itself has written, so that none is read as a page."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from writerbench.images.image_file import IMAGE_SUFFIXES
from writerbench.utils.filesystem import CREATOR_NAME

RESULT_IMAGE_PATTERN = re.compile(r"(^|/)(pictures/[0-9a-f]{20}\.webp|[^/]+\.seed\d+\.features/[^/]+)$")
EXPORTED_PAGE_PATTERN = re.compile(r"/p[0-9a-f]{16}\.png$")
# The creator field of an earlier release's SVG, of a PDF, of a PNG, and of Matplotlib's SVG.
CREATOR_PATTERN = re.compile(rf'(by="|/Creator \(|Software\x00|<dc:title>){CREATOR_NAME}'.encode())
MAX_OPENED_PNGS = 2000  # limits the scan time; above it, a generated plot is rejected when it is decoded
MARKER_RANGE = 4096  # bytes that are searched at each position where metadata may be


def find_generated_files(entries: Mapping[str, os.DirEntry[str]]) -> set[str]:
    """Return the names in `entries` of report thumbnails, of charts, and of exported pages beside other images."""
    generated_names = {
        name
        for name in entries
        if name.endswith((".webp", ".png", ".pdf", ".csv")) and RESULT_IMAGE_PATTERN.search(name)
    }
    svg_charts = {name for name in entries if name.endswith(".svg") and has_creator_marker(entries[name])}
    pdf_names = [name for name in entries if name.endswith(".pdf")]
    png_names = [name for name in entries if name.endswith(".png")]
    for name in pdf_names + (png_names if len(png_names) <= MAX_OPENED_PNGS else []):
        # A chart of an earlier release has the marker only in its SVG.
        if f"{name.removesuffix('.pdf')}.svg" in svg_charts or has_creator_marker(entries[name]):
            generated_names.add(name)
    exported_names = {name for name in png_names if EXPORTED_PAGE_PATTERN.search(name)}
    other_names = entries.keys() - generated_names - exported_names if exported_names else ()
    if any(name.lower().endswith(tuple(IMAGE_SUFFIXES)) for name in other_names):
        generated_names |= exported_names
    return generated_names | svg_charts


def has_creator_marker(entry: os.DirEntry[str]) -> bool:
    """Return whether the metadata of the file `entry` names writerbench as its creator."""
    with suppress(OSError), open(entry, "rb") as file:
        metadata = file.read(MARKER_RANGE)
        if entry.name.endswith(".pdf"):
            # A PDF's metadata precedes its cross-reference table, whose length grows with the number of objects.
            file.seek(max(0, entry.stat().st_size - MARKER_RANGE))
            trailer = file.read()
            xref_offset = re.search(rb"startxref\s+(\d{1,15})", trailer)
            file.seek(max(0, int(xref_offset[1]) - MARKER_RANGE) if xref_offset else 0)
            metadata += trailer + file.read(MARKER_RANGE)
        return bool(CREATOR_PATTERN.search(metadata))
    return False
