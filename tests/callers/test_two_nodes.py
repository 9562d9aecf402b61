"""`torchrun --nnodes 2`, as two launchers on this machine."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from launching import foothill_npu


def test_fsdp2_on_two_nodes(tmp_path):
    def launch(_):
        # torchrun's own store would listen on every interface, so the launchers meet in a file.
        return foothill_npu(
            *["--devices", 2, sys.executable, "-m", "torch.distributed.run"],
            *["--nnodes", 2, "--nproc-per-node", 2, "--local-addr", "127.0.0.1"],
            *["--rdzv-backend", "c10d", "--rdzv-conf", "store_type=file"],
            *["--rdzv-endpoint", tmp_path / "launchers", "--rdzv-id", "test"],
            *[Path(__file__).parent / "programs/two_nodes.py", tmp_path / "ranks"],
            GLOO_SOCKET_IFNAME="lo",
            TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1,
        )

    with ThreadPoolExecutor(2) as pool:
        nodes = list(pool.map(launch, range(2)))
    passed = [sorted(re.findall(r"rank (\d) passed on node (\d)", done.stdout)) for done in nodes]
    assert sorted(passed) == [[("0", "0"), ("1", "0")], [("2", "1"), ("3", "1")]]
    assert not any("foothill:" in done.stderr for done in nodes)
