import writerbench
from reporting_support import parse_csv_rows
from support import create_noisy_result


def test_dataframes_have_a_row_per_seed(toy_dataset):
    results = writerbench.run("random", toy_dataset, seed=[0, 1, 2])
    expected = [(result.seed, result.scores["map"]) for result in results]
    for frame in (results.to_pandas(), writerbench.table(results).to_pandas()):
        assert list(zip(frame.seed, frame["map"], strict=True)) == expected
    assert list(results[0].to_pandas().columns) == list(results.to_pandas().columns)


def test_csv_columns_do_not_depend_on_the_number_of_rows_or_seeds():
    one_seed, two_seeds = [create_noisy_result("a", 1)], [create_noisy_result("b", 0.3, seed) for seed in (0, 1)]
    headers = [parse_csv_rows(writerbench.table(results))[0] for results in (one_seed, two_seeds, one_seed + two_seeds)]
    assert headers[0] == headers[1] == headers[2]
