import joblib
import psutil
import pytest

from likemind._core import memory, pool

GB = 10**9


def test_threads_follow_the_cpu_quota(monkeypatch):
    monkeypatch.delenv("LIKEMIND_THREADS", raising=False)
    monkeypatch.setattr(joblib.externals.loky.backend.context, "_cpu_count_cgroup", lambda _: 1)
    monkeypatch.setattr(pool, "_usable_cores", pool._usable_cores.__wrapped__)
    assert pool.thread_count() == 1


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 2 * GB}),
        ("0::/pod/box", {"pod/box/memory.max": "max", "pod/memory.max": 2 * GB}),
        ("5:cpu:/\n4:memory:/job/step", {"memory/job/memory.limit_in_bytes": 2 * GB}),
        ("4:memory:/only/on/the/host", {"memory/memory.limit_in_bytes": 2 * GB}),
    ],
)
def test_free_memory_is_within_every_control_groups_limit(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    used = psutil.Process().memory_info().rss
    assert memory.free_bytes() == pytest.approx(2 * GB - used, abs=GB / 100)
