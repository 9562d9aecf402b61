#!/usr/bin/env bash
# Runs the tests on another version of PyTorch, with foothill installed from a wheel.
# Arguments: that version, and then any other requirements. PYTHON chooses the interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 && shift
environment=.venv-torch-$version
pip=("$environment/bin/python" -m pip -q --disable-pip-version-check)

"${PYTHON:-python3}" -m venv "$environment"
"${pip[@]}" install --no-compile '.[test-tools]' "torch==$version" "$@"

# Each PyTorch brings its own Triton, and the GPU kernels need a later one than 2.7's.
"$environment/bin/python" -m pytest -q -n 2 --dist worksteal \
  --ignore tests/backends/test_triton_compiles.py
