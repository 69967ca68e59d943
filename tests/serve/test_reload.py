import os
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from recurra import RecurraError, modelfile
from recurra.serve import reload
from recurra.serve.reload import Watcher
from support.servers import RELEASED, serving, wait_until, write_model


def write(path, first):
    return write_model(path, intents=[first, "seat", "weather"])


@pytest.fixture(autouse=True)
def _young_collections(monkeypatch):
    """A full collection takes long in a process that has run other tests."""
    monkeypatch.setattr(reload, "gc", SimpleNamespace(collect=lambda: None))


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "model.recurra", "old")


def watch(path, spare=None, scope_threshold=None):
    outcomes = []
    return Watcher(path, scope_threshold, outcomes.append, spare), outcomes


def settled(watcher):
    for _ in range(3):
        watcher.poll()
    return watcher.current.model.intents[0]


def test_a_copy_in_place_is_loaded_once_it_is_whole(path, tmp_path):
    watcher, outcomes = watch(path)
    data, before = write(tmp_path / "new", "new").read_bytes(), path.stat()
    with path.open("wb", buffering=0) as stream:
        for part in (data[:100], data[100:5000], data[5000:]):
            stream.write(part)
            watcher.poll()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # Now only the ctime differs.
    assert settled(watcher) == "new"
    assert outcomes == [True]


def test_a_swapped_link_to_the_folder_is_followed(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        write(tmp_path / name / "model.recurra", name)
        (tmp_path / f"to-{name}").symlink_to(name)
    watcher, _ = watch(tmp_path / "to-old" / "model.recurra")
    (tmp_path / "to-new").replace(tmp_path / "to-old")
    assert settled(watcher) == "new"


def for_task(task):
    return lambda path: modelfile.write(path, replace(modelfile.read(RELEASED), task=task))


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda path: path.unlink(), "There is no model file"),
        (lambda path: path.write_bytes(RELEASED.read_bytes()[:-9]), "is cut short"),
        (lambda path: path.write_text("a note to self"), "is not a Recurra model"),
        (lambda path: write_model(path, intents=["one"]), "cannot be used"),
        (for_task("lm"), "Restart the server to change its task"),
    ],
)
def test_an_invalid_file_leaves_the_old_model(path, caplog, spoil, problem):
    watcher, outcomes = watch(path)
    spoil(path)
    assert settled(watcher) == "old"
    assert problem in watcher.problem
    assert caplog.messages == [f"Still serving the previous model. {watcher.problem}"]
    write(path, "new")
    assert (settled(watcher), watcher.problem, outcomes) == ("new", None, [False, True])


def test_a_passing_failure_is_tried_again(path, monkeypatch):
    def no_memory(*_):
        raise MemoryError

    watcher, outcomes = watch(path)
    write(path, "new")
    monkeypatch.setattr(reload, "_RETRY_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(reload, "load", no_memory)
        assert settled(watcher) == "old"
    assert (settled(watcher), outcomes) == ("new", [False, True])


def test_a_replaced_model_is_freed_and_the_threshold_is_kept(path, monkeypatch):
    monkeypatch.undo()
    watcher, _ = watch(path, scope_threshold=0)
    old = weakref.ref(watcher.current.model.program)
    write(path, "new")
    assert settled(watcher) == "new"
    assert old() is None
    assert watcher.current.model.predict("qzx vvk").in_scope


def test_a_worker_that_starts_beside_a_bad_file_takes_the_last_good_model(path, tmp_path):
    first, _ = watch(path, tmp_path / "spare")
    write(path, "new")
    settled(first)
    path.write_text("spoilt")
    second, _ = watch(path, tmp_path / "spare")
    assert settled(second) == "new"
    assert second.current.sha256 == first.current.sha256
    assert "not a Recurra model" in second.problem


def test_other_tasks_are_not_served(path):
    for_task("tree")(path)
    with pytest.raises(RecurraError, match="Expected a slot or language model to serve"):
        watch(path)


def test_only_a_model_with_a_scope_takes_a_threshold(language_file):
    with pytest.raises(RecurraError, match="--scope-threshold is for slot models"):
        watch(language_file, scope_threshold=0.5)


def test_no_request_is_dropped_or_answered_by_two_models(path, monkeypatch):
    monkeypatch.setattr(reload, "POLL_SECONDS", 0.01)
    texts, seen = ["fly to Bern" + " " * 4000] * 3, []

    def keep_asking():
        while not seen or seen[-1] != "fourth":
            (intent,) = {answer["intent"] for answer in client.ask(texts=texts)}
            seen.append(intent)

    with serving(path) as client, ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        path.write_text("spoilt")
        wait_until(lambda: client.get("/status").json()["reload_error"])
        assert client.get("/status").json()["reload_error"].startswith("model.recurra is not")
        for name in ("second", "third", "fourth"):
            write(path, name)
            wait_until(lambda name=name: name in seen or asking.done())
        asking.result()
        assert list(dict.fromkeys(seen)) == ["old", "second", "third", "fourth"]
        assert client.metric("recurra_reloads_total", result="loaded") == 3
