"""Evaluation on arrays: distances, ranking, metrics and protocol definitions. This package reads no images."""
