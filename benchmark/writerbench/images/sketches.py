"""Find candidates for near-duplicates: pages that were re-encoded, binarised, rescaled or slightly cropped.

A page's sketch is a thumbnail and a binary descriptor for each of its strongest keypoints. Sorting the
descriptors makes likely pairs adjacent, so the cost grows with the number of pages and not of pairs.
A likely pair is aligned by its sketches; `stroke_comparison` then compares the full images.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from writerbench_protocols.array_types import Floats, Indices

THUMBNAIL_SIDE = 160  # pixels; the thumbnail is square, whatever the page's shape
JPEG_QUALITY = 80
MAX_KEYPOINT_COUNT = 64
DESCRIPTOR_OFFSETS = np.arange(-7, 8, 2)  # a descriptor has one bit for each of 8 x 8 offsets from its keypoint
KEYPOINT_DTYPE = np.dtype([("descriptor", "<u8"), ("position", "u1", 2)])

SORT_COUNT = 32
MAX_PAIRING_HAMMING_DISTANCE = 10  # bits; for two descriptors to propose a pair of pages
MAX_ALIGNMENT_HAMMING_DISTANCE = 15  # bits; for two descriptors to take part in the alignment
MAX_KEYPOINT_SHIFT = THUMBNAIL_SIDE // 5
MIN_SHARED_KEYPOINTS = 4
MAX_CANDIDATES_PER_PAGE = 4
MIN_ALIGNED_KEYPOINTS = 7
MIN_OVERLAP_FRACTION = 0.6
BORDER_WIDTH = 6  # pixels; excluded from the comparison, since cropping changes the filtered values near an edge
TILE_SIZE = 10
MIN_RELATIVE_TILE_ENERGY = 0.05  # of the energy of a well-filled tile
# The largest fraction of differing tiles in the sketches...
MAX_CANDIDATE_DIFFERENCE = 0.4  # of two pages whose images are compared
MAX_FORM_DIFFERENCE = 0.1  # of two writers' pages on one printed form
MAX_DUPLICATE_DIFFERENCE = 0.01  # of a duplicate, if an image is not available


def compute_sketch(grey: NDArray[Any]) -> bytes:
    """Return the perceptual fingerprint of a page with dark ink: a few kilobytes, in which no word is legible.

    Saved fits store it, so the layout is fixed: one byte with the keypoint count, the keypoints, and a JPEG thumbnail.
    """
    # In two steps, since OpenCV averages only where neither side grows.
    downsampled = cv2.resize(
        grey, [min(side, THUMBNAIL_SIDE) for side in grey.shape[::-1]], interpolation=cv2.INTER_AREA
    )
    thumbnail = cv2.normalize(cv2.resize(downsampled, (THUMBNAIL_SIDE, THUMBNAIL_SIDE)), None, 0, 255, cv2.NORM_MINMAX)  # type: ignore[call-overload]
    _, jpeg = cv2.imencode(".jpg", thumbnail, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1])
    keypoints = detect_keypoints(apply_band_pass(thumbnail))
    return bytes([len(keypoints)]) + keypoints.tobytes() + jpeg.tobytes()


def get_keypoints(sketch: bytes) -> NDArray[Any]:
    """Return the keypoints of `sketch`, as a structured array."""
    return np.frombuffer(sketch, KEYPOINT_DTYPE, count=sketch[0], offset=1)


def decode_thumbnail(sketch: bytes) -> Floats:
    """Return the band-passed thumbnail of `sketch`."""
    jpeg = np.frombuffer(sketch, np.uint8, offset=1 + get_keypoints(sketch).nbytes)
    return apply_band_pass(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))


def apply_band_pass(thumbnail: Any) -> Floats:
    """Return `thumbnail` without its noise and shading. The remaining structures are about the size of a word."""
    levels = thumbnail.astype(np.float32)
    return cv2.GaussianBlur(levels, (0, 0), 1) - cv2.GaussianBlur(levels, (0, 0), 2.5)


def detect_keypoints(image: Floats) -> NDArray[Any]:
    """Return the strongest corners of the band-passed `image`, each with a 64-bit mask of its dark neighbours."""
    corners = cv2.goodFeaturesToTrack(image, MAX_KEYPOINT_COUNT, qualityLevel=0.002, minDistance=6)
    positions = np.empty((0, 2), int) if corners is None else corners.reshape(-1, 2).astype(int)
    columns, rows = (positions.T[:, :, None] + DESCRIPTOR_OFFSETS).clip(0, THUMBNAIL_SIDE - 1)
    patches = image[rows[:, :, None], columns[:, None, :]].reshape(len(positions), 64)
    # The threshold is not zero, around which an empty background would give random bits.
    is_dark = patches < -0.1 * patches.std(axis=1, keepdims=True)
    keypoints = np.empty(len(positions), KEYPOINT_DTYPE)
    keypoints["descriptor"], keypoints["position"] = np.packbits(is_dark, axis=1).view("<u8")[:, 0], positions
    return keypoints


class DuplicateCandidate(NamedTuple):
    """Two pages whose sketches align.

    Attributes:
        transform: The affine map from the first page to the second, in fractions of their sides.
        difference: The fraction of tiles in which the aligned sketches differ.
    """

    first_index: int
    second_index: int
    transform: Floats
    difference: float


def find_candidates(sketches: Sequence[bytes], references: Sequence[bytes] | None = None) -> list[DuplicateCandidate]:
    """Return the pairs of one of `sketches` and one of `references` that may be near-duplicates.

    Without `references`, both indices are into `sketches`, and each of many near-duplicates is in some pair.
    """
    if references is None:
        references, pairs = sketches, np.unique(np.sort(limit_pairs_per_page(rank_page_pairs(sketches))), axis=0)
    else:
        pairs = rank_page_pairs([*sketches, *references]) - np.array([0, len(sketches)])
        pairs = limit_pairs_per_page(pairs[(pairs[:, 0] < len(sketches)) & (pairs[:, 1] >= 0)])
    aligned = ((first, second, align_sketches(sketches[first], references[second])) for first, second in pairs.tolist())
    return [DuplicateCandidate(first, second, *match) for first, second, match in aligned if match]


def limit_pairs_per_page(pairs: Indices) -> Indices:
    """Return the first `MAX_CANDIDATES_PER_PAGE` of each page's `pairs`, which `rank_page_pairs` has ordered.

    On one printed form, a page shares keypoints with all other pages.
    """
    return pairs[np.arange(len(pairs)) - pairs[:, 0].searchsorted(pairs[:, 0]) < MAX_CANDIDATES_PER_PAGE]


def rank_page_pairs(sketches: Sequence[bytes]) -> Indices:
    """Return the (pairs, 2) indices of `sketches` that share several keypoints, by page and then likeliest first.

    A keypoint is weighted by the inverse of the number of pages that it matches.
    """
    keypoint_indices, page_indices, other_page_indices = match_keypoints(sketches)
    pairs, pair_indices, match_counts = np.unique(
        page_indices * len(sketches) + other_page_indices, return_inverse=True, return_counts=True
    )
    weights = np.bincount(pair_indices, 1 / np.bincount(keypoint_indices)[keypoint_indices])
    order = np.lexsort((-weights, pairs // len(sketches)))
    return np.column_stack(np.divmod(pairs[order[match_counts[order] >= MIN_SHARED_KEYPOINTS]], len(sketches)))


def match_keypoints(sketches: Sequence[bytes]) -> tuple[Indices, Indices, Indices]:
    """Return the matches among `sketches` as three index arrays: the keypoint, its page, and the matching page.

    Descriptors that differ in few bits become neighbours when sorted by some order of their bits (Charikar 2002).
    """
    keypoints = np.concatenate([np.empty(0, KEYPOINT_DTYPE), *map(get_keypoints, sketches)])
    pages = np.repeat(np.arange(len(sketches)), [len(get_keypoints(sketch)) for sketch in sketches])
    descriptors, positions = keypoints["descriptor"].copy(), keypoints["position"].astype(np.int16)
    rng, matches = np.random.default_rng(0), []
    for _ in range(SORT_COUNT):
        order = np.argsort(mask_and_rotate_bits(descriptors, rng))
        distances = np.bitwise_count(np.bitwise_xor(descriptors[order[1:]], descriptors[order[:-1]]))
        similar = np.flatnonzero(distances <= MAX_PAIRING_HAMMING_DISTANCE)
        first, second = order[similar], order[similar + 1]
        shifts = np.abs(positions[first] - positions[second]).max(axis=1)
        is_match = (shifts <= MAX_KEYPOINT_SHIFT) & (pages[first] != pages[second])
        for source, target in ((first, second), (second, first)):
            matches.append(source[is_match] * len(sketches) + pages[target[is_match]])
    match_keys = np.sort(np.concatenate(matches))  # `np.unique` would hash them, which is far slower
    keypoint_indices, other_pages = np.divmod(match_keys[np.diff(match_keys, prepend=-1) > 0], len(sketches))
    return keypoint_indices, pages[keypoint_indices], other_pages


def mask_and_rotate_bits(descriptors: NDArray[np.uint64], rng: np.random.Generator) -> NDArray[Any]:
    """Return `descriptors` with a random half of their bits cleared, rotated by a random number of bits."""
    masked, shift = descriptors & rng.integers(2**64, dtype=np.uint64), int(rng.integers(1, 64))
    return masked << np.uint64(shift) | masked >> np.uint64(64 - shift)


def align_sketches(first: bytes, second: bytes) -> tuple[Floats, float] | None:
    """Return a `DuplicateCandidate`'s transform and difference, if `first` covers most of `second` and resembles it."""
    transform = estimate_affine_transform(get_keypoints(first), get_keypoints(second))
    if transform is None:
        return None
    shape = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    interior = np.pad(np.ones(np.subtract(shape, 2 * BORDER_WIDTH), np.float32), BORDER_WIDTH)
    overlap = interior * cv2.warpAffine(interior, transform, shape, flags=cv2.INTER_NEAREST)
    area_scale = abs(np.linalg.det(transform[:, :2]))
    if overlap.sum() < MIN_OVERLAP_FRACTION * interior.sum() * max(1, area_scale):
        return None
    warped = cv2.warpAffine(decode_thumbnail(first), transform, shape, flags=cv2.INTER_CUBIC)
    difference = compute_tile_difference(warped * overlap, decode_thumbnail(second) * overlap)
    if not difference <= MAX_CANDIDATE_DIFFERENCE:
        return None
    linear = transform[:, :2]  # pixel centres lie half a pixel inside the page's corner
    return np.column_stack([linear, (transform[:, 2] + (1 - linear.sum(axis=1)) / 2) / THUMBNAIL_SIDE]), difference


def estimate_affine_transform(first: NDArray[Any], second: NDArray[Any]) -> Floats | None:
    """Return the (2, 3) affine map from the keypoints `first` to `second`, or None if too few of them agree."""
    distances = np.bitwise_count(first["descriptor"][:, None] ^ second["descriptor"])
    x_shifts, y_shifts = (
        np.abs(first["position"][:, [axis]].astype(np.int16) - second["position"][:, axis]) for axis in (0, 1)
    )
    distances[np.maximum(x_shifts, y_shifts) > MAX_KEYPOINT_SHIFT] = 64
    is_matched = distances.min(axis=1) <= MAX_ALIGNMENT_HAMMING_DISTANCE
    if is_matched.sum() < MIN_ALIGNED_KEYPOINTS:
        return None
    sources, targets = first["position"][is_matched], second["position"][distances.argmin(axis=1)[is_matched]]
    transform, is_inlier = cv2.estimateAffine2D(
        sources.astype(np.float32), targets.astype(np.float32), ransacReprojThreshold=1.5, maxIters=200
    )
    return transform if transform is not None and is_inlier.sum() >= MIN_ALIGNED_KEYPOINTS else None


def compute_tile_difference(first: Floats, second: Floats) -> float:
    """Return the fraction of non-empty tiles in which the aligned thumbnails `first` and `second` differ."""

    def sum_tiles(values: Floats) -> Floats:
        return values.reshape(-1, TILE_SIZE, THUMBNAIL_SIDE // TILE_SIZE, TILE_SIZE).sum(axis=(1, 3))

    first, second = (image / (np.abs(image).mean() + 1e-9) for image in (first, second))
    energy, difference = sum_tiles(first**2 + second**2), sum_tiles((first - second) ** 2)
    has_content = energy >= MIN_RELATIVE_TILE_ENERGY * np.quantile(energy, 0.8)
    return float(np.mean(difference[has_content] > 0.5 * energy[has_content]))
