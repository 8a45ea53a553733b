"""Check the pinned scores of every baseline on `synthetic`, and of two on ICDAR 2013's experimental split."""

import sys
from pathlib import Path

import writerbench
from writerbench.datasets.registry import list_available_datasets
from writerbench.methods.registry import list_baseline_names

SHORT_TRAINING_SPECS = {"caffenet": "caffenet,steps=60", "resnet-vlad": "resnet-vlad,steps=30,points=600"}
REAL_DATA_METHODS = ["hinge", "contour-vlad"]


def check_pins(dataset, methods):
    results = writerbench.run(methods, dataset, device="cpu", cache=False)
    report = writerbench.check(
        results, Path(__file__).with_name(f"{dataset.removesuffix(':train')}.json"), update="--update" in sys.argv
    )
    print(report, end="\n\n", flush=True)
    return report.passed


if __name__ == "__main__":
    outcomes = [check_pins("synthetic", [SHORT_TRAINING_SPECS.get(name, name) for name in list_baseline_names()])]
    if "icdar2013" in list_available_datasets():
        outcomes.append(check_pins("icdar2013:train", REAL_DATA_METHODS))
    else:
        print("ICDAR 2013 is not under WRITERBENCH_DATA: its pins were not checked")
    sys.exit(not all(outcomes))
