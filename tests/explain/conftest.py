import pytest

from support.pages import show


@pytest.fixture
def opened(tab, tmp_path):
    """Open a model's page. Whatever the test then does, the page fetches and logs nothing."""
    yield lambda model, text: show(tab, tmp_path, model, text)
    assert tab.problems == []
    assert set(tab.requests) == {(tmp_path / "page.html").as_uri()}
