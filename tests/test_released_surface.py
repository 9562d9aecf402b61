"""A program written against any release keeps working: nothing in tests/released may go."""

import json
import os
import subprocess
import sys
from inspect import Parameter, signature
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RELEASES = {each.stem: json.loads(each.read_text()) for each in ROOT.glob("tests/released/*.json")}


@pytest.fixture(params=RELEASES)
def release(request):
    return RELEASES[request.param]


@pytest.fixture(scope="module")
def today():
    script = [sys.executable, "tests/released/surface.py"]
    return json.loads(subprocess.check_output(script, cwd=ROOT))


def parameters(text):
    return signature(eval(f"lambda {text[1:-1]}: None")).parameters


def accepts_the_same_calls(old, new):
    """New arguments need defaults, and old ones keep their names, places and defaults."""
    if not isinstance(old, str):
        return old in (new, None)  # None is for a call whose arguments only its schema gave
    old, new = parameters(old), parameters(new)
    by_position = [name for name, each in old.items() if each.kind != Parameter.KEYWORD_ONLY]
    return (
        list(new)[: len(by_position)] == by_position
        and all(new.get(name) == each for name, each in old.items())
        and all(new[name].default is not Parameter.empty for name in new.keys() - old.keys())
    )


@pytest.mark.parametrize(
    "new", ["(a, *, c=2)", "(b, a=1, *, c=2)", "(a, b=0, *, c=2)", "(a, *, b=1, c=2)", "(a, b=1)"]
)
def test_a_changed_signature_is_noticed(new):
    assert not accepts_the_same_calls("(a, b=1, *, c=2)", new)
    assert not accepts_the_same_calls(new, new.replace("(", "(z, "))


def test_python_names_and_arguments(release, today):
    for name, old in release["python_names"].items():
        assert accepts_the_same_calls(old, today["python_names"][name]), name


@pytest.mark.parametrize("part", ["flags", "json_keys"])
def test_the_command_line(release, today, part):
    for name, old in release[part].items():
        assert set(old) <= set(today[part][name]), name


def test_c_symbols_keep_their_types_and_link(release, tmp_path):
    """A declaration that disagrees with today's header does not compile."""
    lines, uses = [], []
    for header, entries in release["headers"].items():
        lines.append(f'#include "{header}"')
        for entry in entries:
            if entry.startswith("__"):
                lines += [f"#ifndef {entry}", f"#error {entry}", "#endif"]
            else:
                uses.append(f"(void*)&{entry.partition('(')[0].split()[-1]}")
                lines.append(f'extern "C" {entry};')
    for name, value in release["python_names"].items():
        if name.startswith("foothill.acl.ACL"):
            lines.append(f"static_assert({name.rpartition('.')[2]} == {value});")
    lines += [
        f"void* all[] = {{{', '.join(uses)}}};",
        "int main() { return normf(0, (float*)all); }",
    ]
    (tmp_path / "old.cpp").write_text("\n".join(lines))
    subprocess.run([sys.executable, "-m", "foothill", "cc", "old.cpp"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "name",
    sorted({name for release in RELEASES.values() for name in release["environment_variables"]}),
)
def test_environment_variables_are_still_read(name):
    """Each refuses a value that means nothing, by name."""
    program = "import foothill.npu; foothill.normf(1, [1.0]); foothill.npu.enable()"
    done = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, name: "nonsense"},
        capture_output=True,
        text=True,
    )
    assert name in done.stderr.splitlines()[-1]
