import inspect
from pathlib import Path

from writerbench.images import fingerprints
from writerbench.images.duplicates import find_duplicate_pairs
from writerbench.images.image_file import ImageFile, import_decoder
from writerbench.images.perturbations import Condition
from writerbench.images.pixels import is_blank
from writerbench.images.polarity import has_light_ink
from writerbench.images.sketches import compute_sketch
from writerbench.images.stroke_comparison import has_same_strokes


def test_source_hash_covers_every_module_that_determines_a_cached_fingerprint(monkeypatch):
    hashed_paths = set()
    monkeypatch.setattr(fingerprints, "compute_file_digest", lambda path: hashed_paths.add(path) or "")
    fingerprints.hash_image_source_code.__wrapped__()
    decoders = [import_decoder(Path(name)) for name in ("a.png", "a.pdf")]
    definitions = [
        ImageFile,
        Condition,
        is_blank,
        has_light_ink,
        compute_sketch,
        find_duplicate_pairs,
        has_same_strokes,
    ]
    assert {Path(inspect.getfile(definition)) for definition in [fingerprints, *decoders, *definitions]} <= hashed_paths
