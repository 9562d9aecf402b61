"""Compiles the benchmark's workloads for a GPU, with none present, and describes the machine code.

python benchmarks/machine_code.py [--listing] [TEXT IN A WORKLOAD'S LABEL]...
"""

import argparse
import contextlib
import math
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.cache import get_cache_manager

from foothill.backends import triton as backend
from foothill.catalog import RECORDS
from foothill.catalog.arrays import Lazy
from foothill.core import reading, tensor
from foothill.core.plans import Call


class Started(NamedTuple):
    """A launch, as it reached the driver."""

    metadata: Any
    programs: int
    arguments: tuple

    def file(self, suffix):
        cache = get_cache_manager(self.metadata.hash)
        return Path(cache.get_file(f"{self.metadata.name}.{suffix}"))

    def listing(self):
        command = triton.knobs.nvidia.nvdisasm.path, "--print-code", self.file("cubin")
        return subprocess.check_output(command, text=True)

    def registers(self):
        command = triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", self.file("cubin")
        return int(re.search(r"REG:(\d+)", subprocess.check_output(command, text=True))[1])


# Triton keeps a kernel's launcher for the life of the process, so they all share this list.
_started = []


def _launcher(source, metadata):
    def launch(x, y, z, stream, function, packed, details, on_entry, on_exit, *arguments):
        _started.append(Started(metadata, x * y * z, arguments))

    return launch


@contextlib.contextmanager
def recording_driver(architecture):
    """Stands in for CUDA's driver. The device's number is its architecture."""
    driver = SimpleNamespace(
        get_current_device=lambda: architecture,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        launcher_cls=_launcher,
        utils=SimpleNamespace(
            load_binary=lambda *_: ("module", "function", 0, 0, 1024),
            get_device_properties=lambda device: {"max_shared_mem": 64 * 1024},
        ),
    )
    with (
        mock.patch.object(triton.runtime.driver, "_active", driver),
        mock.patch.object(torch.cuda, "device", contextlib.nullcontext),
        mock.patch.object(backend, "check_device"),
    ):
        yield


class Absent:
    """An array on a device that has no memory."""

    __dlpack__ = None

    def __init__(self, name, shape, dtype, device):
        spec = tensor.Spec.dense(name, dtype, shape)._replace(device=device)
        self.view = tensor.View(spec, 2**40, self)


def launches(function, arguments, architecture=90, addresses=(2**40,)):
    """What a call starts on dense arrays of its arguments' shapes and types, at each address."""

    def prepare(operator, values, out):
        read = {
            name: value.view
            if isinstance(value, Absent)
            else operator.arguments[name].read(name, value)
            for name, value in reading.by_name(operator, values).items()
        }
        plan = Call(operator, read, {}, None).plan
        for address in addresses:
            inputs = {
                name: address if isinstance(view.owner, Absent) else view.address
                for name, view in read.items()
                if name in operator.inputs
            }
            plan.launch.run(*[inputs.get(name, 2**41) if name else 0 for name in plan.operands])
        return SimpleNamespace(run=lambda: [None] * len(operator.outputs))

    absent = {
        name: Absent(name, value.shape, str(value.dtype), f"meta:{architecture}")
        for name, value in arguments.items()
        if isinstance(value, Lazy | np.ndarray)
    }
    _started.clear()
    with recording_driver(architecture), mock.patch.object(reading, "prepare", prepare):
        function(**{**arguments, **absent})
    return list(_started)


def workloads(suites=lambda record: record.workloads):
    """Each label's function and workload."""
    return {
        f"{record.name} {workload.label}": (record.function, workload)
        for record in RECORDS.values()
        for suite in suites(record)
        for workload in record.workloads[suite]()
        if "decay" not in workload.label  # the same kernel on other values
    }


def main_body(listing):
    """Without the subroutines, which are the slow paths of divisions and square roots."""
    return re.split(r"^\$\S+:", listing, maxsplit=1, flags=re.MULTILINE)[0]


def instructions(listing):
    found = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+ )?(\S+?)[ ;]", main_body(listing))
    return [opcode for opcode in found if opcode != "NOP"]


def shortest_path(listing):
    """Without what forward branches skip, which is the handling of unusual values."""
    return re.sub(r"(?s)(BRA\b[^\n]*`\((\S+)\)[^\n]*).*?\n\2:", r"\1", main_body(listing))


def has_loop(listing):
    working_part = main_body(listing).rpartition("EXIT")[0]
    return any(
        f"\n{branch[1]}:" in working_part[: branch.start()]
        for branch in re.finditer(r"BRA\b.*`\((\S+)\)", working_part)
    )


def load_widths(listing):
    """In bytes."""
    loads = [opcode for opcode in instructions(listing) if opcode.startswith("LDG")]
    bits = [re.search(r"\.[US]?(8|16|64|128)\b", load) for load in loads]
    return sorted({int(match[1]) // 8 if match else 4 for match in bits})


def _describe(started, elements):
    listing, threads = started.listing(), 32 * started.metadata.num_warps
    count = len(instructions(listing if has_loop(listing) else shortest_path(listing)))
    share = count * threads * started.programs / elements
    return (
        f"  {started.metadata.name}: {started.programs} programs of {threads} threads, "
        f"{started.registers()} registers, {count} instructions "
        f"({'with a loop' if has_loop(listing) else f'{share:.1f} an element'}), "
        f"loads of {load_widths(listing)} bytes, "
        f"{len(re.findall(r'CALL.*(?:div|rem)_[su]64', listing))} 64-bit divisions"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("texts", nargs="*", default=[""], help="choose workloads by their labels")
    parser.add_argument("--listing", action="store_true", help="print the instructions too")
    options = parser.parse_args()
    for label, (function, workload) in workloads().items():
        if any(text in label for text in options.texts) and workload.arrange is np.asarray:
            print(label)
            first = next(
                argument for argument in workload.arguments.values() if isinstance(argument, Lazy)
            )
            for started in launches(function, workload.arguments):
                print(_describe(started, math.prod(first.shape)))
                if options.listing:
                    print(started.listing())


if __name__ == "__main__":
    main()
