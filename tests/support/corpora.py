"""Public corpora, which are not part of the repository."""

from pathlib import Path

import pytest

CORPORA = Path(__file__).parents[3] / "shared" / "data"

needs_corpora = pytest.mark.skipif(
    not CORPORA.is_dir(), reason="the public corpora are not in ../shared/data"
)
