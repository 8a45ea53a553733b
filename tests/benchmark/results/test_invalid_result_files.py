import json
from pathlib import Path

import pytest

import writerbench
from support import create_noisy_result
from writerbench import InputError


@pytest.mark.parametrize(
    ("invalid_fields", "message"),
    [({"format_version": 3}, "upgrade"), ({"scores": {"map": 29.57}}, "scores.map"), ({"scores": {}}, "one of")],
)
def test_table_rejects_invalid_result_file(invalid_fields, message):
    valid_fields = json.loads(create_noisy_result("m", 1).model_dump_json())
    Path("result.json").write_text(json.dumps(valid_fields | invalid_fields))
    with pytest.raises(InputError, match=message):
        writerbench.table("result.json")
