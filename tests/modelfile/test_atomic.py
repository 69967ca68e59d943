import errno
import os
import stat

import pytest

from recurra.modelfile import ModelFileError, check_replaceable, check_writable, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    return tmp_path / "model"


def replace(path, data=b"new"):
    with replacing(path) as stream:
        stream.write(data)


def assert_untouched(old):
    assert list(old.parent.iterdir()) == [old]
    assert old.read_bytes() == b"old"


def test_the_new_bytes_appear_only_at_the_end(old):
    with replacing(old) as stream:
        stream.write(b"new")
        stream.flush()
        assert old.read_bytes() == b"old"
    assert old.read_bytes() == b"new"
    assert list(old.parent.iterdir()) == [old]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_an_interruption_leaves_the_old_file(old, error):
    def interrupted():
        with replacing(old) as stream:
            stream.write(b"half")
            raise error

    with pytest.raises(error):
        interrupted()
    assert_untouched(old)


def test_a_full_disk_leaves_the_old_file(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ModelFileError, match=r"model: No space left on device\. Free some space"):
        replace(old)
    assert_untouched(old)


def test_a_write_that_fails_half_way_leaves_the_old_file(old):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(ModelFileError, match="Cannot write"):
            replace(old, bytes(100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_untouched(old)


@posix
def test_a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode(old):
    old.chmod(0o604)
    new, umask = old.with_name("new"), os.umask(0o027)
    try:
        replace(old)
        replace(new)
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (old, new)] == [0o604, 0o640]


@posix
@pytest.mark.parametrize("target", ["model", "not-there-yet"])
def test_a_link_is_followed(old, target):
    link = old.with_name("latest")
    link.symlink_to(target)
    replace(link)
    assert link.is_symlink()
    assert old.with_name(target).read_bytes() == b"new"


@posix
def test_the_longest_name_can_be_written(tmp_path):
    path = tmp_path / ("m" * os.pathconf(tmp_path, "PC_NAME_MAX"))
    replace(path)
    assert path.read_bytes() == b"new"


def test_checking_changes_nothing(old):
    check_writable(old)
    check_writable(str(old.with_name("new")))
    assert_untouched(old)


@pytest.mark.parametrize("action", [check_writable, replace])
class TestRefusals:
    @pytest.mark.parametrize(
        ("name", "message"),
        [
            (".", "that names a folder. Name a file, such as"),
            ("new/", "that names a folder"),
            ("absent/model", "there is no folder .*absent. Create it first"),
            ("model/inside", "there is no folder .*model"),
            ("m" * 300, "too long"),
        ],
    )
    def test_bad_names(self, old, action, name, message):
        with pytest.raises(ModelFileError, match=f"^Cannot write .*{message}"):
            action(f"{old.parent}/{name}")
        assert_untouched(old)

    @posix
    def test_a_special_file_stays(self, tmp_path, action):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(ModelFileError, match="it is a device, pipe or socket"):
            action(tmp_path / "pipe")
        assert (tmp_path / "pipe").is_fifo()

    @posix
    def test_a_loop_of_links(self, tmp_path, action):
        (tmp_path / "loop").symlink_to("loop")
        with pytest.raises(ModelFileError, match="symbolic links"):
            action(tmp_path / "loop")

    # Permissions do not bind root, who may be running the tests, so the system's answer is staged.

    def test_a_read_only_file(self, old, action, monkeypatch):
        monkeypatch.setattr(os, "access", lambda path, mode: False)
        with pytest.raises(ModelFileError, match="the file is read-only"):
            action(old)
        assert_untouched(old)

    def test_a_read_only_folder(self, old, action, monkeypatch):
        def denied(*arguments, **options):
            raise PermissionError(errno.EACCES, "Permission denied")

        with monkeypatch.context() as patch:
            patch.setattr(type(old), "open", denied)
            with pytest.raises(ModelFileError, match=r"Permission denied\. Choose another place"):
                action(old)
        assert_untouched(old)


def test_only_an_empty_file_or_an_earlier_result_is_replaced(tmp_path):
    def check(name, sources=()):
        check_replaceable(
            tmp_path / name, sources=sources, is_own=lambda p: p.read_text() == "own", kind="a page"
        )

    for name, text in {"empty": "", "earlier": "own", "notes": "other"}.items():
        (tmp_path / name).write_text(text)
    for name in ("new", "empty", "earlier"):
        check(name, [tmp_path / "notes", tmp_path / "missing"])
    with pytest.raises(ModelFileError, match="notes exists and is not a page"):
        check("notes")
    (tmp_path / "link").symlink_to(tmp_path / "earlier")
    with pytest.raises(ModelFileError, match=r"would replace .*link, its source"):
        check("earlier", [tmp_path / "link"])
