"""Distances between pages: cosine, Euclidean, Manhattan, chi-square and precomputed."""
