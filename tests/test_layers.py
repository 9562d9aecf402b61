"""The tools know the operators only through their records. `make lint` checks the imports."""

import re

from kernel_records import RECORDS
from support import ROOT


def test_the_tools_name_no_operator():
    names = "|".join(rf"[\"'.]{name}[\"'(]" for name in RECORDS)
    for package in ("golden", "bench", "cli"):
        paths = list((ROOT / "src/foothill" / package).rglob("*.py"))
        assert paths
        assert not [path for path in paths if re.search(names, path.read_text())]
