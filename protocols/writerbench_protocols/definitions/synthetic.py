"""The real protocols' metrics on synthetic pages: texts 1 to 6 are in one script, 7 and 8 in another."""

from writerbench_protocols.definitions import cvl, icdar2011, icdar2013
from writerbench_protocols.definitions.protocol import Protocol, is_test

FIRST_TEXT_IN_SECOND_SCRIPT = 7

PROTOCOLS = (
    Protocol("synthetic-icdar2011", "Synthetic pages, ICDAR 2011 criteria", icdar2011.METRIC_KEYS),
    Protocol(
        "synthetic-icdar2013",
        "Synthetic pages, ICDAR 2013 criteria",
        icdar2013.METRIC_KEYS,
        includes=lambda label: is_test(label) and label.text >= 5,
    ),
    Protocol(
        "synthetic-cvl",
        "Synthetic pages, CVL criteria",
        cvl.METRIC_KEYS,
        includes=lambda label: is_test(label) and label.text <= 5,
    ),
    Protocol("synthetic-atanasiu", "Synthetic pages, one query per writer", one_query_per_writer=True),
)
