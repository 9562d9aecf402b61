"""DeepSpeed's ZeRO, on two ranks."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from launching import python_on_device


def test_zero_trains_as_the_cpu_does(tmp_path, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)

    def start(rank):
        return python_on_device(
            Path(__file__).parent / "programs/zero.py",
            tmp_path / "ranks",
            RANK=rank,
            LOCAL_RANK=rank,
            WORLD_SIZE=2,
            GLOO_SOCKET_IFNAME="lo",
            TRITON_CACHE_DIR=tmp_path / "triton",
        )

    with ThreadPoolExecutor(2) as pool:
        assert not any("foothill:" in done.stderr for done in pool.map(start, range(2)))
