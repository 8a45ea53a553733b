"""Image decoding, fingerprints, perturbations, duplicate detection, and the lazy sequence that methods read."""
