"""Triton is prepared for the device, whichever of the two comes first."""

import importlib.metadata
import sys
from pathlib import Path

import pytest
from launching import python_on_device, run

PROGRAM = Path(__file__).parent / "programs/triton_imports.py"

pytestmark = pytest.mark.skipif(
    [found.version for found in importlib.metadata.distributions(name="triton")][:1] != ["3.6.0"],
    reason="the device refuses this Triton",
)


def test_under_the_command():
    python_on_device(PROGRAM)


def test_enabled_later_beside_tritons_own_interpreter():
    run(sys.executable, PROGRAM, TRITON_INTERPRET=1, FOOTHILL_BACKEND="triton")
