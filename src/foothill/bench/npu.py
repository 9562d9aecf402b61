"""Times work on the virtual npu device, beside PyTorch doing the same on the CPU.

The device cannot be turned off again, so this module runs itself in a process that has it.
"""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from foothill.bench import roofline, timing
from foothill.catalog.npu import WORKLOADS
from foothill.core.errors import AclError
from foothill.npu.device import activation

SUITE = "npu"
_START = "import torch, and a cached start"


class Row(NamedTuple):
    label: str
    seconds: float
    peer: str  # the fastest
    peer_seconds: float
    accurate: bool  # whether it gave every peer's result


def labels(match: str) -> list[str]:
    return [label for label in (*WORKLOADS, _START) if match.lower() in label.lower()]


def _agree(actual: Any, expected: Any, tolerance: float | None) -> bool:
    import torch

    if isinstance(actual, tuple | list):
        return all(_agree(*pair, tolerance) for pair in zip(actual, expected, strict=True))
    share = 4 * torch.finfo(actual.dtype).eps if tolerance is None else tolerance
    actual, expected = actual.cpu().double(), expected.cpu().double()
    return bool(((actual - expected).abs() <= share * expected.abs().max()).all())


def _time_calls(label: str, rounds: int) -> Row:
    own, peers, tolerance, streamed = WORKLOADS[label]()
    result = own()
    is_accurate = all(_agree(result, peer(), tolerance) for peer in peers.values())
    if streamed:
        spans = [roofline.ByteSpan(tensor.data_ptr(), tensor.nbytes) for tensor in streamed]
        loops = [roofline.fastest_loop([span], [], bypass_cache=False) for span in spans]
        peers = {"the ordinary roofline": lambda: [loop() for loop in loops]}
    seconds = timing.medians({"": own, **peers}, rounds)
    fastest = min(peers, key=seconds.__getitem__)
    return Row(label, seconds[""], fastest, seconds[fastest], is_accurate)


def _python(environment: dict[str, str], *arguments: str) -> Any:
    """What a fresh interpreter prints last, as JSON."""
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise AclError(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


_STARTER = """
import json, time
start = time.perf_counter()
import torch
middle = time.perf_counter()
import torch_npu
print(json.dumps([time.perf_counter() - start, middle - start, torch.npu.is_available()]))
"""


def _time_start(environment: dict[str, str], rounds: int) -> Row:
    in_two_steps = environment | {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    runs = [_python(in_two_steps, "-c", _STARTER) for _ in range(min(rounds, 3))]
    whole, torch_alone, available = zip(*runs, strict=True)
    times = statistics.median(whole), statistics.median(torch_alone)
    return Row(_START, times[0], "import torch", times[1], all(available))


def measure(chosen: Sequence[str], rounds: int) -> tuple[list[Row], list[str]]:
    """Returns the rows, and a line for each workload that could not run."""
    rows, missing = [], []
    for label in chosen:
        try:
            environment = activation.variables({"product": "a2", "memory": "64G"})
            if label == _START:
                rows.append(_time_start(environment, rounds))
            else:
                rows.append(Row(*_python(environment, "-m", __name__, label, str(rounds))))
        except AclError as failure:
            missing.append(f"{SUITE} {label} ({failure})")
    return rows, missing


if __name__ == "__main__":
    print(json.dumps(_time_calls(sys.argv[1], int(sys.argv[2]))))
