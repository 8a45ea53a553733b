"""The docstrings of the public stages."""

import inspect

import pytest

from writerbench import stages


@pytest.mark.parametrize("name", [name for name in stages.__all__ if name not in ("Ink", "Page", "Contours", "Line")])
def test_stage_docstring_documents_every_parameter(name):
    stage = getattr(stages, name)
    parameters = inspect.signature(stage).parameters
    assert [parameter for parameter in parameters if f"{parameter}:" not in inspect.getdoc(stage)] == []
