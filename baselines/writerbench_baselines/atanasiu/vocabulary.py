"""Retrieval by description: a vocabulary of words for high and low feature values (Atanasiu 2011, end of III)."""

import re

import numpy as np
from numpy.typing import NDArray

from writerbench import InputError
from writerbench_baselines.atanasiu.features import FEATURE_COLUMNS, MAX_SLANT

WORDS_BY_FEATURE = {
    "slant": (["right-slanted"], ["left-slanted"]),
    "absolute_mode": (["slanted"], ["upright", "vertical"]),
    "entropy": (["round", "rounded", "curly"], ["linear", "angular", "straight"]),
    "full_aspect": (["regular", "steady"], ["irregular", "variable"]),
    "mass": (["dense"], ["sparse"]),
    "modality": (["multidirectional"], ["unidirectional"]),
    "absolute_symmetry": (["asymmetric"], ["symmetric"]),
}
"""For each feature or derived quantity, the words for a high value and those for a low value."""
FEATURE_AND_SIGN_BY_WORD = {
    word: (name, 1 if word in high else -1) for name, (high, low) in WORDS_BY_FEATURE.items() for word in high + low
}


def compute_description_distances(description: str, features: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return, for each row of `features`, the mean fraction of rows that match a word of `description` better."""
    text = re.sub(r"\b(left|right)[\s_]+slanted", r"\1-slanted", description.lower())
    words = [word for word in re.findall(r"[\w-]+", text) if word != "and"]
    if unknown := [word for word in words if word not in FEATURE_AND_SIGN_BY_WORD] or ([] if words else [description]):
        listing = "\n".join(f"  {', '.join(high)}  |  {', '.join(low)}" for high, low in WORDS_BY_FEATURE.values())
        raise InputError(f"unknown word {unknown[0]!r}; the vocabulary is:\n{listing}")
    columns = dict(zip(FEATURE_COLUMNS, features.T, strict=True))
    columns |= {f"absolute_{name}": np.abs(columns[name]) for name in ("mode", "symmetry")}
    # Nearly horizontal strokes are slanted neither left nor right.
    columns["slant"] = np.where(columns["absolute_mode"] > MAX_SLANT, 0, columns["mode"])
    costs_by_word = [-sign * columns[name] for name, sign in map(FEATURE_AND_SIGN_BY_WORD.__getitem__, words)]
    return np.mean([np.sort(costs).searchsorted(costs) for costs in costs_by_word], axis=0) / max(1, len(features))
