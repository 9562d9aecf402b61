"""Each example on the manual's page of faults prints the message that the page shows."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from launching import python_on_device
from support import ROOT

PAGE = (ROOT / "docs/reference/faults.md").read_text()
EXAMPLES = re.findall(r"### (.*)\n(?s:.*?)```python\n((?s:.*?))```\s+```text\n((?s:.*?))```", PAGE)


def output_of(program, folder):
    """It is the last rank's, which the page's example makes the last to come."""
    (folder / "example.py").write_text(program)
    runner = "import os, sys, torch; os.chdir(sys.argv[1]); rank = int(sys.argv[2]); "
    if ranks := 2 * ("dist." in program):
        runner += "import torch.distributed as dist; "
        runner += "dist.init_process_group('hccl', f'file://{sys.argv[1]}/store', None, 2, rank); "
        runner += "import time; time.sleep(rank); "
    runner += "exec(compile(open('example.py').read(), 'example.py', 'exec'))"

    def run(rank):
        return python_on_device("-c", runner, folder, rank, status=None, GLOO_SOCKET_IFNAME="lo")

    with ThreadPoolExecutor(2) as pool:
        return re.sub(r"\[rank1\]: ", "", list(pool.map(run, range(ranks or 1)))[-1].stderr)


@pytest.mark.parametrize(("title", "program", "message"), EXAMPLES, ids=[e[0] for e in EXAMPLES])
def test_example(title, program, message, tmp_path):
    assert " ".join(message.split()) in " ".join(output_of(program, tmp_path).split())


def test_every_example_is_found():
    assert len(EXAMPLES) == PAGE.count("```python")
