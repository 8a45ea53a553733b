"""The single path from embeddings or distances to results, with post-processors and leakage checks."""
