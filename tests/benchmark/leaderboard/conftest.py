import pytest

from contest_support import create_contest, write_secret_dataset


@pytest.fixture
def key_path():
    """Create the data set `secret`, its export `pages` and the leaderboard `board`, and return the key's path."""
    return create_contest(write_secret_dataset("secret"))
