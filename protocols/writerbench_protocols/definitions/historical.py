"""The contests on historical documents of 2017, 2019 and 2020."""

from writerbench_protocols.definitions.protocol import DEFAULT_SOFT_KEYS, Protocol, Published, is_test, is_training
from writerbench_protocols.definitions.publications import RAVEN_2024
from writerbench_protocols.metrics.registry import format_metric_keys

RAVEN_RERUN_NOTE = (
    "Without re-ranking it reports mAP 82.6. An independent rerun of its checkpoint (mikekestemont/mole) reached "
    "80.2 with the codebook and PCA fitted on the training set, and 82.3 with them fitted on the test set."
)


def build_published_results(
    peer_map: float, raven_map: float, raven_top1: float, raven_note: str = ""
) -> tuple[Published, ...]:
    """Return the results, in percent, of the two papers that report mAP on both Historical-WI and HisIR19."""
    return (
        Published("Peer et al.", "Peer et al. 2023", {"map": peer_map}, reranked=True, saw_test=True),
        Published("Raven et al.", RAVEN_2024, {"soft@1": raven_top1, "map": raven_map}, reranked=True, note=raven_note),
    )


HISTORICAL_WI = (
    Protocol(
        "historical-wi",
        "Historical-WI (ICDAR 2017), binarised",
        pages=3600,
        includes=lambda label: is_test(label) and label.variant != "color",
        trains_on=lambda label: is_training(label) and label.variant != "color",
        published=build_published_results(peer_map=80.6, raven_map=83.1, raven_top1=90.9, raven_note=RAVEN_RERUN_NOTE),
    ),
    Protocol(
        "historical-wi-color",
        "Historical-WI (ICDAR 2017), colour",
        pages=3600,
        includes=lambda label: is_test(label) and label.variant == "color",
        trains_on=lambda label: is_training(label) and label.variant == "color",
    ),
)
HISIR19 = (
    Protocol(
        "hisir19",
        "HisIR19 (ICDAR 2019)",
        pages=20_000,
        published=build_published_results(peer_map=93.2, raven_map=95.0, raven_top1=97.6),
    ),
)
HISFRAG20 = (
    Protocol(
        "hisfrag20",
        "HisFrag20 (ICFHR 2020)",
        DEFAULT_SOFT_KEYS + format_metric_keys("precision", [10, 100]),
        pages=20_019,
        published=(
            Published("Peer et al. (SAGHOG)", "Peer et al. 2024 (SAGHOG)", {"map": 57.2}),
            Published(
                "Raven et al.",
                "Raven, Hallyburton and Fink 2026, Writer Retrieval at Scale",
                {"soft@1": 97.9, "map": 78.8},
                trained_on="HisFrag20",
            ),
        ),
    ),
    Protocol(
        "hisfrag20-page",
        "HisFrag20 (ICFHR 2020), fragments of the same page",
        DEFAULT_SOFT_KEYS + format_metric_keys("precision", [10, 100]),
        pages=20_019,
        target=lambda label: label.source.rpartition("_")[0],
    ),
)
