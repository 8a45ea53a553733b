import pytest

from submission_data import write_labels


@pytest.fixture(autouse=True)
def write_default_labels(isolate_environment):
    write_labels()
