"""Measure the error rates of `search`'s verdicts: `python tests/verdict_rates.py DATASET...`.

The pages of a random half of the writers form an unlabelled archive. Mated examples come from it, and non-mated
examples from the other half.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import writerbench

EXAMPLE_COUNT = 120


def measure_verdict_rates(dataset_name, archive):
    """Fill the directory `archive`, search it, and return the identification rate and the false positive rate.

    The first is the fraction of mated examples whose first hit is correct and "likely". The second is the fraction of
    non-mated examples with any "likely" hit.
    """
    samples, rng = writerbench.load(dataset_name).test_samples, np.random.default_rng(0)
    page_counts = Counter(sample.writer for sample in samples)
    archived_writers = set(rng.permutation(sorted(page_counts))[::2])
    mated_paths, non_mated_paths = [], []
    for index, sample in enumerate(samples):
        if sample.writer not in archived_writers:
            non_mated_paths.append(sample.file.path)
            continue
        link = archive / sample.writer / f"{index}{sample.file.path.suffix}"
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(sample.file.path)
        if page_counts[sample.writer] > 1:
            mated_paths.append(link)

    is_identified, is_false_positive = [], []
    for path in rng.permutation(mated_paths)[:EXAMPLE_COUNT]:
        first_hit = writerbench.search(archive, path)[0]
        is_identified.append(first_hit.folder == path.parent.name and first_hit.verdict == "likely")
    for path in rng.permutation(non_mated_paths)[:EXAMPLE_COUNT]:
        is_false_positive.append(any(hit.verdict == "likely" for hit in writerbench.search(archive, path)))
    return np.mean(is_identified), np.mean(is_false_positive)


if __name__ == "__main__":
    for dataset_name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as directory:
            identification_rate, false_positive_rate = measure_verdict_rates(dataset_name, Path(directory))
        print(
            f"{dataset_name}: {identification_rate:.0%} correct and likely; "
            f"{false_positive_rate:.0%} of examples by unknown writers have a likely hit",
            flush=True,
        )
