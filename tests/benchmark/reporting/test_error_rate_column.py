"""The `eer` column of a table, in which lower is better."""

import numpy as np

import writerbench

RNG = np.random.default_rng(0)
WRITERS = np.arange(80) // 4
VECTORS = RNG.normal(size=(20, 6))[WRITERS] + 0.7 * RNG.normal(size=(80, 6))


def evaluate_with_noise(name, noise, verification=True, seed=0):
    vectors = VECTORS + noise * np.random.default_rng(seed).normal(size=VECTORS.shape)
    result = writerbench.evaluate(vectors, WRITERS, name=name, verification=verification)
    return result.model_copy(update={"seed": seed})


def test_table_marks_lowest_error_rate_as_best_and_leaves_missing_one_empty():
    results = [
        evaluate_with_noise("good", 0),
        evaluate_with_noise("poor", 2),
        evaluate_with_noise("poor", 2, seed=1),
        evaluate_with_noise("retrieval", 1, verification=False),
    ]
    (table,) = writerbench.table(results, criteria="EER,map").get_tables()
    cells = {row[0].text: row[1] for row in table.rows}
    assert (cells["good"].is_best, cells["poor"].is_best, cells["retrieval"].text) == (True, False, "")
    assert all(writerbench.table(results).render(output_format) for output_format in ("csv", "latex", "html"))
