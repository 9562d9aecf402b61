"""Times the working tree beside another commit, on the workloads of `foothill bench`.

python benchmarks/against.py COMMIT [TEXT IN A WORKLOAD'S LABEL]...

Each version runs in a process of its own, and the two take turns. The commit is built once, into
build/against.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import foothill
from foothill.bench import measure, suites
from foothill.cli import output

HERE = Path(__file__).parent


def git(*arguments):
    return subprocess.check_output(["git", "-C", HERE.parent, *arguments])


def built(commit):
    """A folder in which that commit is installed."""
    name = git("rev-parse", "--verify", f"{commit}^{{commit}}").decode().strip()
    folder = HERE.parent / "build" / "against" / name
    if not folder.exists():
        with tempfile.TemporaryDirectory() as source:
            subprocess.run(["tar", "-x", "-C", source], input=git("archive", name), check=True)
            pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"
            subprocess.run([*pip, "--target", folder, source], check=True)
    return folder


class Version:
    """A process that runs against_worker.py, on the installed foothill or on that in `folder`."""

    def __init__(self, folder=None):
        command, environment = [sys.executable], dict(os.environ)
        if folder:  # -S keeps an editable install from taking its place
            command.append("-S")
            environment["PYTHONPATH"] = os.pathsep.join([str(folder), *sys.path])
        self._process = subprocess.Popen(
            [*command, HERE / "against_worker.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )

    def ask(self, *request):
        pickle.dump(request, self._process.stdin, pickle.HIGHEST_PROTOCOL)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)


def described(array):
    """Pickling alone would make a view dense."""
    base = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    return base, array.shape, array.dtype, array.ctypes.data - base.ctypes.data, array.strides


def compare(job, versions, rounds):
    """The cells of a row, or None if a version lacks the function."""
    arrays = {n: described(v) for n, v in job.arguments.items() if isinstance(v, np.ndarray)}
    others = {name: value for name, value in job.arguments.items() if name not in arrays}
    digests = [version.ask("load", job.record.name, arrays, others) for version in versions]
    if None in digests:
        return None
    cells = []
    for outputs in ("preallocated", "fresh"):
        samples = [[version.ask("time", outputs) for version in versions] for _ in range(rounds)]
        old, new = map(statistics.median, zip(*samples, strict=True))
        cells += output.duration(old), output.duration(new), f"{old / new:.2f}x"
    return [*cells, "same" if digests[0] == digests[1] else "differ"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("texts", nargs="*", default=[""], help="choose workloads by their labels")
    parser.add_argument("--rounds", type=int, default=11, help="timed samples of each call")
    options = parser.parse_intermixed_args()
    versions = Version(built(options.commit)), Version()
    times = options.commit, "now", "speed-up"
    table = output.table(
        measure.machine(), *times, f"fresh outputs: {times[0]}", *times[1:], "bytes"
    )
    for suite in suites.SUITES:
        for job in suites.jobs(suite):
            label = f"{job.record.name} {job.workload.label}"
            is_chosen = any(text in label for text in options.texts)
            if is_chosen and (cells := compare(job, versions, options.rounds)):
                table.add_row(label, *cells)
    if not table.row_count:
        parser.error("no workload that both versions have holds such a text in its label")
    output.show(table)


if __name__ == "__main__":
    with foothill.product(None):
        main()
