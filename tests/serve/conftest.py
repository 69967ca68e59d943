import pytest

import recurra
from support.servers import serving


@pytest.fixture(scope="package")
def client():
    """Of a server with default options."""
    with serving() as client:
        yield client


@pytest.fixture(scope="package")
def locked():
    """Of a server whose token is `sesame`."""
    with serving(token="sesame") as client:
        yield client


@pytest.fixture(scope="package")
def language_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "words.recurra"
    lines = ["a cup of tea please", "a cup of tea please", "a slice of cake please"] * 20
    recurra.train("lm", ["\n".join(lines) + "\n"], path, unit="word", ngram=3)
    return path


@pytest.fixture(scope="package")
def language(language_file):
    """Of a server of a language model."""
    with serving(language_file) as client:
        yield client
