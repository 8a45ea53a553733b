import hashlib

from writerbench.runner.probe import BUILT_IN_PAGE


def test_built_in_page_is_pinned():
    """Saved fits and results store its vectors."""
    assert hashlib.sha256(BUILT_IN_PAGE.path.read_bytes()).hexdigest()[:16] == "85f0ae9b68bd4b15"
