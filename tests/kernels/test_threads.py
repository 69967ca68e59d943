import sys
from array import array
from concurrent.futures import ThreadPoolExecutor

import pytest

from recurra.kernels.cpu import threads
from recurra.kernels.cpu.emit import Module
from recurra.kernels.cpu.jit import Library
from recurra.kernels.cpu.target import host
from recurra.kernels.cpu.values import Pointer

V1 = "5:memory:/a\n4:cpu,cpuacct:/docker/1\n"


@pytest.fixture(autouse=True)
def large_host(monkeypatch):
    monkeypatch.setattr(threads, "_cpus", lambda: 64)
    monkeypatch.delitem(sys.modules, "torch")


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, None),
        ("0::/a/b:c\n", {"a/cpu.max": "300000 100000", "a/b:c/cpu.max": "800000 100000"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ("", {}, None),
    ],
)
def test_the_quota_is_that_of_the_tightest_control_group(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.quota(tmp_path) == expected


@pytest.mark.parametrize(
    ("asked", "quota", "expected"),
    [("1", None, 1), ("3,2", 2, 3), ("", 2, 2), ("0", 2, 2), ("many", None, 64), ("99", None, 64)],
)
def test_threads_follow_the_variable_and_then_the_quota(monkeypatch, asked, quota, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    monkeypatch.setattr(threads, "quota", lambda: quota)
    assert threads.available() == expected


def test_the_pool_does_all_work_once_and_has_left_when_it_returns():
    module, pieces = Module(host()), 5000
    with module.function("count", Pointer) as code:
        (table,) = code.arguments
        table.take_ticket(0)
        with code.tickets(table, 1, pieces):
            table.take_ticket(2)
        table.take_ticket(3)
    count = Library(module).function("count")

    def call(most):
        table = array("q", [0] * 4)
        threads.run(count, table.buffer_info()[0], most)
        came, _, done, left = table
        return done == pieces and 1 <= came == left <= most

    with ThreadPoolExecutor(2) as callers:
        assert all(callers.map(call, [2, 4, 3] * 100))
