import pytest

from recurra.tasks.slots.data import read


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write a file and read it. Its path is relative, so that tests can pin whole messages."""
    monkeypatch.chdir(tmp_path)

    def load(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(name, **options)

    return load


@pytest.fixture
def load_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load_folder(tokens, tags, labels=None):
        (tmp_path / "f").mkdir(exist_ok=True)
        for name, content in {"seq.in": tokens, "seq.out": tags, "label": labels}.items():
            if content is not None:
                data = content.encode() if isinstance(content, str) else content
                (tmp_path / "f" / name).write_bytes(data)
        return read("f")

    return load_folder
