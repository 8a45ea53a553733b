"""The published results of Raven et al. on the historical data sets."""

from writerbench_protocols.definitions.historical import HISFRAG20, HISTORICAL_WI


def get_raven_result(protocols):
    (published,) = (published for published in protocols[0].published if published.method.startswith("Raven"))
    return published


def test_hisfrag20_result_states_its_training_data():
    published = get_raven_result(HISFRAG20)
    assert (published.trained_on, published.percent["map"]) == ("HisFrag20", 78.8)


def test_historical_wi_note_includes_the_independent_reproduction():
    assert all(value in get_raven_result(HISTORICAL_WI).note for value in ("82.6", "80.2", "82.3"))
