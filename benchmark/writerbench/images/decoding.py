"""Decode raster image files to upright 8-bit pages with square pixels.

OpenImageIO decodes, since Pillow and OpenCV each misread or reject some deep, planar, float and Lab files.
Pillow decodes the variants of BMP and JPEG 2000 that OpenImageIO misreads or rejects.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import OpenImageIO
from PIL import BmpImagePlugin, ExifTags, Image, ImageOps, Jpeg2KImagePlugin

from writerbench.images.pixels import SIZE_LIMIT_MESSAGE, Page, PageGeometry, check_pixel_count, is_blank, to_grey
from writerbench.utils.errors import InputError
from writerbench.utils.filesystem import CREATOR_NAME

THUMBNAIL_OR_MASK_FLAGS = 0b101  # TIFF's NewSubfileType
TIFF_ZERO_IS_WHITE = 0
JPEG_DATA_LOSS_MESSAGES = ("premature end", "bad huffman", "bad arithmetic", "instead of rst")
JPEG_START, JPEG_SCAN, JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
OUTLIER_FRACTION = 0.001  # the fraction of hot or dead pixels that is tolerated at each end of the range
UNITS_PER_INCH = {"in": 1, "inch": 1, "cm": 2.54, "m": 0.0254}
MIN_CORRECTED_PIXEL_ASPECT = 1.01
MAX_CORRECTED_PIXEL_ASPECT = 4.5  # no scanner or fax exceeds this, so a larger ratio is wrong metadata
BMP_RUN_LENGTH, BMP_BIT_FIELDS = (1, 2), (3, 6)  # values of the header's compression field
JPEG2000_HEADER_SIZE = 1 << 20  # bytes; a colour profile may precede the codestream
CODESTREAM_START = b"\xff\x4f\xff\x51"
COMPONENT_DEPTH_BYTE, SIGNED_FLAG = slice(38, 39), 0x80  # in the SIZ segment, which follows `CODESTREAM_START`


@contextmanager
def open_image_reader(path: Path, raw_colour: bool = False) -> Iterator[Any]:
    """Yield an OpenImageIO reader of `path`, whatever its suffix. `raw_colour` disables the conversion to RGB."""
    options = OpenImageIO.ImageSpec()
    options["oiio:UnassociatedAlpha"], options["oiio:RawColor"] = 1, int(raw_colour)
    reader = OpenImageIO.ImageInput.open(str(path), options)
    if reader is None:
        raise create_decoding_error(OpenImageIO.geterror())
    try:
        yield reader
    finally:
        reader.geterror()  # OpenImageIO prints any error that has not been retrieved
        reader.close()


@contextmanager
def open_with_pillow(path: Path) -> Iterator[Image.Image | None]:
    """Yield the undecoded image if the file at `path` needs Pillow, else None.

    Calling the plugins directly bypasses Pillow's limit on the number of pixels; `check_pixel_count` applies instead.
    """
    try:
        is_run_length, _ = inspect_bmp_header(path)
        with path.open("rb") as file:
            yield BmpImagePlugin.BmpImageFile(file) if is_run_length else open_special_jpeg2000(file)
    except FileNotFoundError:
        raise InputError("no such file") from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, struct.error) as error:  # Pillow raises each of these
        raise create_decoding_error(str(error)) from None


def open_special_jpeg2000(file: IO[bytes]) -> Image.Image | None:
    """Return the undecoded image if `file` is JPEG 2000 that is signed, CMYK, indexed, or grey with alpha."""
    try:
        image = Jpeg2KImagePlugin.Jpeg2KImageFile(file)
    except (SyntaxError, OSError):  # OpenImageIO supports further variants, and reports a damaged file
        return None
    file.seek(0)
    _, _, size_segment = file.read(JPEG2000_HEADER_SIZE).partition(CODESTREAM_START)
    is_signed = int.from_bytes(size_segment[COMPONENT_DEPTH_BYTE]) & SIGNED_FLAG
    return image if is_signed or image.mode in ("LA", "CMYK", "P", "PA") else None


def inspect_bmp_header(path: Path) -> tuple[bool, bool]:
    """Return whether the file is a run-length encoded BMP, and whether it is a BMP that declares no alpha channel."""
    with path.open("rb") as file:
        data = file.read(70).ljust(70, b"\0")
    header_size, compression, red_mask, alpha_mask = struct.unpack("<14xI12xI20xI8xI", data)
    if not data.startswith(b"BM") or header_size < 40:
        return False, False
    has_masks = compression in BMP_BIT_FIELDS
    if has_masks and red_mask.bit_count() > 8:
        raise InputError("BMP with more than 8 bits per channel is not supported; save it as PNG or TIFF")
    has_alpha_mask = has_masks and (header_size >= 56 or compression == 6) and alpha_mask > 0
    return compression in BMP_RUN_LENGTH, not has_alpha_mask


def create_decoding_error(decoder_message: str) -> InputError:
    """Return an `InputError` that quotes the start of `decoder_message`, or that states the size limit."""
    if "header claims" in decoder_message or "limits:" in decoder_message:  # OpenImageIO's own size limit
        return InputError(SIZE_LIMIT_MESSAGE)
    cause = decoder_message.partition("\n")[0].partition(' for "')[0].strip()[:120]
    return InputError(f"not an image, or damaged or truncated ({cause}); replace or remove it")


def list_page_frames(path: Path) -> list[int]:
    """Return the indices of the frames in the file at `path` that are pages, excluding thumbnails and masks."""
    with open_image_reader(path) as reader:
        flags: list[int] = []
        while reader.seek_subimage(len(flags), 0):
            flags.append(reader.spec().get_int_attribute("tiff:subfiletype"))
        if reader.format_name() == "tiff" and has_dangling_frame_pointer(path):
            flags.append(0)  # so that the missing page is reported as unreadable
    return [frame for frame, flag in enumerate(flags) if not flag & THUMBNAIL_OR_MASK_FLAGS]


def has_dangling_frame_pointer(path: Path) -> bool:
    """Return whether the last frame of a TIFF points to a missing one. OpenImageIO ignores such a truncation."""
    import tifffile

    with suppress(tifffile.TiffFileError, struct.error), tifffile.TiffFile(path) as tiff:
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        return any(tiff.filehandle.read(tiff.tiff.offsetsize))
    return False


def read_geometry(path: Path, frame: int) -> PageGeometry:
    """Return the geometry of image `frame` of the file at `path`, from its header."""
    with open_with_pillow(path) as image:
        if image:
            resolutions = image.info.get("dpi", (0, 0))
            return PageGeometry(*compute_square_size(*image.size, *resolutions), dpi=float(max(resolutions)))
    with open_image_reader(path) as reader:
        spec = reader.spec(frame, 0)
    x_resolution, y_resolution = map(spec.get_float_attribute, ("XResolution", "YResolution"))
    width, height = compute_square_size(spec.width, spec.height, x_resolution, y_resolution)
    dpi = max(x_resolution, y_resolution) * UNITS_PER_INCH.get(spec.get_string_attribute("ResolutionUnit"), 0)
    orientation = spec.get_int_attribute("Orientation")
    return PageGeometry(*((height, width) if orientation in (5, 6, 7, 8) else (width, height)), orientation, dpi)


def decode_frame(path: Path, frame: int) -> Page:
    """Return image `frame` of the file at `path` as (height, width) grey levels or (height, width, 3) RGB."""
    with open_with_pillow(path) as image:
        if image:
            return decode_with_pillow(image)
    raw_pixels, spec = read_raw_pixels(path, frame)
    if spec.nchannels < 3:
        pixels = to_uint8(raw_pixels[..., 0])
    elif spec.get("tiff:ColorSpace") == "CIELAB":
        pixels = convert_lab_to_rgb(raw_pixels[..., :3])
    else:
        pixels = to_uint8(raw_pixels[..., :3])
    if spec.get("tiff:PhotometricInterpretation") == TIFF_ZERO_IS_WHITE and raw_pixels.dtype != np.uint8:
        pixels = ~pixels  # the decoder does this for 8 bits and fewer only
    # The fourth byte of a BMP is padding unless the header declares it, though some encoders store the strokes there.
    _, is_bmp_without_alpha = inspect_bmp_header(path)
    is_padding = is_bmp_without_alpha and not is_blank(to_grey(pixels))
    if "A" in spec.channelnames[1:4] and not is_padding:
        pixels = composite_alpha(pixels, to_uint8(raw_pixels[..., spec.channelnames.index("A")]))
    pixels = resize_to_square_pixels(pixels, *map(spec.get_float_attribute, ("XResolution", "YResolution")))
    return apply_orientation(pixels, spec.get_int_attribute("Orientation"))


def apply_orientation(pixels: Page, orientation: int) -> Page:
    """Return contiguous `pixels`, rotated and flipped as the EXIF `orientation` specifies."""
    if orientation <= 1:
        return np.ascontiguousarray(pixels)
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(image))


def decode_with_pillow(image: Image.Image) -> Page:
    """Return grey levels or RGB for an `image` of `open_with_pillow`."""
    check_pixel_count(*image.size)
    if image.mode in ("L", "I;16"):
        pixels = to_uint8(np.array(image))
    else:
        rgba = np.array(image.convert("RGBA"))
        pixels = composite_alpha(rgba[..., :3], rgba[..., 3])
    return np.ascontiguousarray(resize_to_square_pixels(pixels, *image.info.get("dpi", (0, 0))))


def read_raw_pixels(path: Path, frame: int, raw_colour: bool = False) -> tuple[Any, Any]:
    """Return image `frame` as (height, width, channels) in the file's data type, and its `ImageSpec`."""
    with open_image_reader(path, raw_colour) as reader:
        spec = reader.spec(frame, 0)
        check_pixel_count(spec.width, spec.height)
        if spec.get_string_attribute("Software") == CREATOR_NAME:
            raise InputError("is a plot that writerbench wrote, not a page; move it out of the data set")
        if spec.get("tiff:ColorSpace") == "CIELAB" and not raw_colour:
            return read_raw_pixels(path, frame, raw_colour=True)  # libtiff's conversion tints white orange
        raw_pixels = reader.read_image(frame, 0, 0, min(spec.nchannels, 4), OpenImageIO.UNKNOWN)
        decoder_message = reader.geterror()
    if raw_pixels is None or (decoder_message and has_data_loss(path, decoder_message)):
        raise create_decoding_error(decoder_message or "this page is missing")
    return raw_pixels, spec


def has_data_loss(path: Path, decoder_message: str) -> bool:
    """Return whether the JPEG at `path` is truncated, or `decoder_message` reports corrupt pixel data.

    libjpeg fills missing pixels with grey, and reports only its first warning, which may concern harmless metadata.
    """
    content = path.read_bytes()
    is_truncated = content.startswith(JPEG_START) and content.rfind(JPEG_END) < content.rfind(JPEG_SCAN)
    return is_truncated or any(fragment in decoder_message.lower() for fragment in JPEG_DATA_LOSS_MESSAGES)


def to_uint8(levels: Any) -> Page:
    """Return `levels` in 8 bits. Unsigned integers are scaled by the bits in use, and other values by their range."""
    if levels.dtype == np.uint8:
        return levels * np.uint8(255) if levels.max() == 1 else levels
    if levels.dtype.kind == "f":
        levels = np.nan_to_num(levels.astype(np.float32), posinf=0, neginf=0)
    step = max(1, int(levels.size**0.5) // 1000)
    low, high = np.quantile(levels[::step, ::step], [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION], method="nearest").tolist()
    high = high or levels.max().item()
    if levels.dtype.kind != "f" and low >= 0 and high > 1:
        return (levels >> max(0, high.bit_length() - 8)).clip(0, 255).astype(np.uint8)
    black, white = min(low, 0), 1 if 0.5 <= high <= 1 or high == low == 0 else high
    return np.rint((levels.astype(np.float32) - black) * (255 / (white - black or 1))).clip(0, 255).astype(np.uint8)


def convert_lab_to_rgb(raw_pixels: Any) -> Page:
    """Return 8-bit RGB for `raw_pixels` in TIFF's CIELAB, whose two colour axes are signed."""
    lab = (raw_pixels >> (8 * raw_pixels.itemsize - 8)).astype(np.uint8)
    return np.asarray(cv2.cvtColor(lab ^ np.array([0, 128, 128], np.uint8), cv2.COLOR_Lab2RGB))


def composite_alpha(pixels: Page, alpha: Page) -> Page:
    """Return `pixels` composited over white with `alpha`, or over black if that result would be blank."""
    if not alpha.any():  # an unused channel, since a page is never fully transparent
        return pixels
    layer = Image.fromarray(np.dstack([pixels, alpha])).convert("RGBA")

    def composite_on(background: str) -> Page:
        return np.array(Image.alpha_composite(Image.new("RGBA", layer.size, background), layer).convert("RGB"))

    on_white = composite_on("white")
    return composite_on("black") if is_blank(to_grey(on_white)) else on_white


def resize_to_square_pixels(pixels: Page, x_resolution: float, y_resolution: float) -> Page:
    """Return `pixels` stretched along the axis with the lower resolution, as a fax requires."""
    size = compute_square_size(pixels.shape[1], pixels.shape[0], x_resolution, y_resolution)
    check_pixel_count(*size)
    return pixels if size == pixels.shape[1::-1] else np.asarray(cv2.resize(pixels, size))


def compute_square_size(width: int, height: int, x_resolution: float, y_resolution: float) -> tuple[int, int]:
    """Return the width and height of an image once its axis with the lower resolution is stretched to the higher."""
    lower, higher = sorted((x_resolution, y_resolution))
    if not MIN_CORRECTED_PIXEL_ASPECT * lower < higher < MAX_CORRECTED_PIXEL_ASPECT * lower:
        return width, height
    return round(width * higher / x_resolution), round(height * higher / y_resolution)
