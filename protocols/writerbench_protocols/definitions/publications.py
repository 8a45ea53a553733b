"""The citations that several protocols share, and a builder for the results in Fiel and Sablatnig's tables."""

from collections.abc import Mapping, Sequence

from writerbench_protocols.definitions.protocol import Published

FIEL_CNN = "Fiel and Sablatnig CNN"
JAIN = "Jain and Doermann 2014"
KOEPF = "Koepf et al. 2022"
RAVEN_2024 = "Raven et al. 2024, arXiv 2409.00751"


def build_fiel_results(
    tables: str,
    keys: Sequence[str],
    rows: Mapping[str, Sequence[float | None]],
    notes: Mapping[str, str] | None = None,
) -> tuple[Published, ...]:
    """Return the results printed in `tables` of Fiel and Sablatnig 2015.

    `rows` maps each method to its percentages in the order of `keys`, with None for an illegible cell.
    `notes` maps a method to its footnote.
    """
    return tuple(
        Published(
            method,
            f"Fiel and Sablatnig 2015, {tables}",
            {key: value for key, value in zip(keys, values, strict=True) if value is not None},
            trained_on="IAM" if method == FIEL_CNN else "",
            note=(notes or {}).get(method, ""),
        )
        for method, values in rows.items()
    )
