"""The field's standard local-feature pipeline, on RootSIFT (Arandjelovic and Zisserman 2012)."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from writerbench.stages import Ink, LocalFeatures, Page
from writerbench_baselines.cache_keys import compute_cache_key

SIFT_DIMENSIONS = 128
MARGIN = 16


def extract_root_sift(ink: Ink, most: int) -> NDArray[np.floating]:
    """Return RootSIFT descriptors of at most `most` keypoints of `ink`; upright, as slant identifies writers."""
    left, top, width, height = cv2.boundingRect(ink)
    image = np.pad(ink[top : top + height, left : left + width], MARGIN) * np.uint8(255)
    # SIFT starts by doubling the image, which finds only pixel steps on a binary mask and takes four times as long.
    image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    # SIFT repeats a point for each of its dominant orientations.
    keypoints = list({(point.pt, point.size): point for point in cv2.SIFT.create().detect(image)}.values())
    if not keypoints:
        return np.empty((0, SIFT_DIMENSIONS), np.float32)
    keypoints = keypoints[:: -(-len(keypoints) // most)]
    for point in keypoints:
        point.angle = 0
    return compute_root_sift(image, keypoints)


def compute_root_sift(image: Page, keypoints: list[cv2.KeyPoint]) -> NDArray[np.floating]:
    """Return the square roots of the L1-normalised SIFT descriptors of `image` at `keypoints`."""
    descriptors = np.asarray(cv2.SIFT.create().compute(image, keypoints)[1], np.float32)
    return np.sqrt(descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1))


@dataclass
class RootsiftVlad(LocalFeatures):
    """Upright RootSIFT, VLAD and whitening: the field's standard pipeline. Uses labels if it has any."""

    descriptors = staticmethod(extract_root_sift)
    cache_key = property(compute_cache_key)
