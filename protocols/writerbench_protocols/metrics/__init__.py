"""Scores from ranks and distances: one registry, and the retrieval, identification and verification metrics."""
