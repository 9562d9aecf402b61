"""What the C interface costs: a call from C beside the plain Python call, on the same memory."""

import ctypes
import functools
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from foothill import acl
from foothill.acl.datatypes import DTYPES
from foothill.bench import measure, suites, timing
from foothill.cli import output
from foothill.core import tensor

CODES = {name: code for code, name in DTYPES.items()}
OPERATORS = "add_rms_norm_quant", "upsample_nearest3d_backward", "exp_segsum_backward"


def build(path, *flags):
    source = Path(__file__).with_suffix(".c")
    subprocess.run([sys.executable, "-m", "foothill", "cc", source, *flags, "-o", path], check=True)
    return path


def compare(job, library):
    layout = job.workload.arguments.get("layout", "NCDHW")
    descriptors, blocks = [], [acl.aclrtMalloc(4096)[0]]

    def on_device(array):
        if array is None:
            return array
        spec = tensor.read("array", array).spec
        blocks.append(address := acl.aclrtMalloc(array.nbytes)[0])
        code, format = CODES[spec.dtype], getattr(acl, f"ACL_FORMAT_{layout}")
        descriptors.append(acl.aclCreateTensor(spec.shape, code, None, 0, format, None, address))
        (copy := tensor.View(spec, address, None).numpy())[...] = array
        return copy

    job = replace(job, convert=on_device)
    result = job.bound()()
    out = tuple(map(on_device, result)) if isinstance(result, tuple) else on_device(result)
    if "layout" in job.arguments:
        output_size = [job.sources()[0].shape[layout.index(axis)] for axis in "DHW"]
        descriptors += map(acl.aclCreateIntArray, (output_size, out.shape))
    table = (ctypes.c_void_p * len(descriptors))(*descriptors)
    call = functools.partial(getattr(library, job.record.name), table, ctypes.c_void_p(blocks[0]))
    stream = ctypes.c_void_p(acl.aclrtCreateStream()[0])
    calls = job.preallocated(out), lambda: call(None), lambda: call(stream)
    assert call(None) == call(stream) == 0
    seconds = timing.medians(dict(enumerate(calls)), rounds=31).values()
    acl.aclrtDestroyStream(stream.value)
    for handle in descriptors:
        acl.aclDestroyTensor(handle) and acl.aclDestroyIntArray(handle)
    for block in blocks:
        acl.aclrtFree(block)
    return seconds


def main(folder):
    program, library = build(folder / "start"), build(folder / "calls.so", "-shared", "-fPIC")
    (start,) = timing.medians({0: lambda: subprocess.run(program, check=True)}, 7).values()
    print(f"{measure.machine()}\nA program that only calls aclInit: {output.duration(start)}\n")
    acl.aclInit(None)
    for operator in OPERATORS:
        table = output.table(operator, "Python", "C, default stream", "ratio", "C, stream", "ratio")
        for job in suites.jobs(operator):
            workload = job.workload
            if workload.arguments.get("dtype", "int8") == "int8" and "fast" not in workload.label:
                python, *from_c = compare(job, ctypes.CDLL(library))
                cells = [text for c in from_c for text in (output.duration(c), f"{c / python:.2f}")]
                table.add_row(workload.label, output.duration(python), *cells)
        output.show(table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
