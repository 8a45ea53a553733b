"""Render each page of a PDF at the highest resolution of any object that it draws."""

import ctypes
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from math import hypot
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import pikepdf
import pypdfium2
from pypdfium2 import raw

from writerbench.images.pixels import Page, PageGeometry, check_pixel_count
from writerbench.utils.errors import InputError

PDFIUM_LOCK = Lock()  # PDFium is not thread-safe
IMAGE_INSET = 0.1  # pixels
POINTS_PER_INCH = 72
VECTOR_SCALE, MAX_DETAIL_SCALE = 300 / POINTS_PER_INCH, 600 / POINTS_PER_INCH  # pixels per point
MAX_PAPER_SIDE = 1191  # points, of A3; a larger scan was placed without its real size, so its dpi is meaningless
MIN_SCAN_FRACTION = 0.1  # of the page; images that together cover less are a logo or a stamp
MIN_IMAGE_SIDE = 16  # pixels; a shorter side, as of a rule or a fill, does not indicate the resolution
MAX_RECTANGLE_SEGMENTS, MAX_FORM_DEPTH = 5, 15

PixelSize = tuple[int, int]


@contextmanager
def open_document(path: Path) -> Iterator[Any]:
    """Yield the PDFium document at `path`, holding `PDFIUM_LOCK`. Raise `InputError` if it cannot be read."""
    try:
        with PDFIUM_LOCK, closing(pypdfium2.PdfDocument(path)) as document:
            yield document
    except (pypdfium2.PdfiumError, OSError) as error:
        raise InputError(f"not a PDF, or damaged or password-protected ({error}); replace or remove it") from None


def list_page_frames(path: Path) -> list[int]:
    """Return the index of every page of the PDF at `path`."""
    with open_document(path) as document:
        return list(range(len(document)))


def read_geometry(path: Path, frame: int) -> PageGeometry:
    """Return the size and resolution at which `decode_frame` renders page `frame`."""
    with open_document(path) as document:
        return measure_page(path, frame, document[frame])


def decode_frame(path: Path, frame: int) -> Page:
    """Return page `frame` as (height, width, 3) RGB, rendered at the scale from `compute_scale`."""
    with open_document(path) as document:
        page = document[frame]
        width, height, *_ = measure_page(path, frame, page)
        check_pixel_count(width, height)
        for image in list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
            inset_image(image)
        with closing(pypdfium2.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR, rev_byteorder=True)) as bitmap:
            bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
            flags = raw.FPDF_ANNOT | raw.FPDF_REVERSE_BYTE_ORDER
            raw.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, flags)
            return np.array(bitmap.to_numpy())


def inset_image(image: Any) -> None:
    """Shrink `image` by `IMAGE_INSET` on each side. PDFium rounds its box outwards, which would resample it."""
    x_inset, y_inset = (IMAGE_INSET / side if side >= MIN_IMAGE_SIDE else 0 for side in image.get_px_size())
    matrix = pypdfium2.PdfMatrix(1 - 2 * x_inset, 0, 0, 1 - 2 * y_inset, x_inset, y_inset)
    image.set_matrix(matrix.multiply(image.get_matrix()))


def measure_page(path: Path, frame: int, page: Any) -> PageGeometry:
    """Return the geometry of `page`, which is PDFium's page `frame` of the file at `path`."""
    scale = compute_scale(path, frame, page)
    width, height = (max(1, round(scale * side)) for side in page.get_size())
    return PageGeometry(width, height, dpi=scale * POINTS_PER_INCH)


def compute_scale(path: Path, frame: int, page: Any) -> float:
    """Return the scale in pixels per point for `page`, which is PDFium's page `frame` of the file at `path`."""
    objects, page_area = list(page.get_objects()), page.get_width() * page.get_height()
    images = [page_object for page_object in objects if page_object.type == raw.FPDF_PAGEOBJ_IMAGE]
    mask_sizes = read_mask_sizes(path, frame) if images else {}
    scales_and_areas = sorted((measure_image(image, mask_sizes) for image in images), reverse=True)
    # A scan may be stored as strips, or as many small masks, so areas add up from the highest resolution down.
    covered_area, scan_scale = 0.0, 0.0
    for scale, area in scales_and_areas:
        covered_area += area
        if covered_area >= MIN_SCAN_FRACTION * page_area:
            scan_scale = scale
            break
    has_vectors = not scan_scale or any(map(is_vector_ink, objects)) or has_drawn_annotations(page)
    detail_scale = max(
        min(scales_and_areas[0][0], MAX_DETAIL_SCALE) if scales_and_areas else 0, VECTOR_SCALE if has_vectors else 0
    )
    return max(scan_scale, detail_scale * (min(1.0, MAX_PAPER_SIDE / max(page.get_size())) if scan_scale else 1))


def measure_image(image: Any, mask_sizes: dict[PixelSize, PixelSize]) -> tuple[float, float]:
    """Return the highest scale of `image` or its mask in pixels per point, and its area in square points."""
    matrix, container = pypdfium2.PdfMatrix(), image
    while container:  # an image is a unit square, placed by its own matrix and by those of the forms around it
        matrix, container = matrix.multiply(container.get_matrix()), container.container
    a, b, c, d, *_ = matrix.get()
    size = tuple(image.get_px_size())
    sides = zip(map(max, size, mask_sizes.get(size, size)), (hypot(a, b), hypot(c, d)), strict=True)
    # The longer side of a strip has the smaller rounding error, so the other scale counts only if it is clearly higher.
    scales = [count / length for count, length in sorted(sides, reverse=True) if count >= MIN_IMAGE_SIDE and length]
    scale = max(scales) if scales and max(scales) > 1.05 * scales[0] else next(iter(scales), 0.0)
    return scale, abs(a * d - b * c) if scale else 0.0


def is_vector_ink(page_object: Any) -> bool:
    """Return whether `page_object` is a drawn path. A filled rectangle is a background, and text is a footer or OCR."""
    if page_object.type != raw.FPDF_PAGEOBJ_PATH:
        return False
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    raw.FPDFPath_GetDrawMode(page_object, fill_mode, is_stroked)
    return bool(
        is_stroked.value or (fill_mode.value and raw.FPDFPath_CountSegments(page_object) > MAX_RECTANGLE_SEGMENTS)
    )


def has_drawn_annotations(page: Any) -> bool:
    """Return whether `page` has ink or stamp annotations, in which note-taking programs store handwriting."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if subtype in (raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_STAMP):
            return True
    return False


def read_mask_sizes(path: Path, frame: int) -> dict[PixelSize, PixelSize]:
    """Return the size of the largest mask for each size of image on page `frame`. PDFium does not expose masks."""
    sizes: dict[PixelSize, PixelSize] = {}
    with suppress(pikepdf.PdfError, IndexError), pikepdf.open(path) as document:  # PDFium reports a damaged file
        for image in list_images(document.pages[frame].obj, set(), MAX_FORM_DEPTH):
            for mask in (image.get("/Mask"), image.get("/SMask")):
                if isinstance(mask, pikepdf.Stream):
                    sizes[get_image_size(image)] = max(sizes.get(get_image_size(image), (0, 0)), get_image_size(mask))
    return sizes


def list_images(container: Any, visited: set[tuple[int, int]], max_depth: int) -> Iterator[Any]:
    """Yield the image objects among the resources of `container`, a page or a form, and of its nested forms."""
    resources = container.get("/Resources")
    xobjects = resources.get("/XObject") if isinstance(resources, pikepdf.Dictionary) else None
    for _, xobject in xobjects.items() if max_depth and isinstance(xobjects, pikepdf.Dictionary) else ():
        if isinstance(xobject, pikepdf.Stream) and xobject.objgen not in visited:
            visited.add(xobject.objgen)
            is_image = xobject.get("/Subtype") == "/Image"
            yield from [xobject] if is_image else list_images(xobject, visited, max_depth - 1)


def get_image_size(image: Any) -> PixelSize:
    """Return the width and height of an image object."""
    width, height = (value if isinstance(value := image.get(key), int) else 0 for key in ("/Width", "/Height"))
    return width, height
