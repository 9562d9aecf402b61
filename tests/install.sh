#!/usr/bin/env bash
# Installs foothill outside the checkout, with no extras and the oldest NumPy that it supports, and
# uses it.
# Arguments: any of wheel, sdist and git. PYTHON chooses the interpreter.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

for form in "$@"; do
  rm -rf environment dist
  "${PYTHON:-python3}" -m venv environment
  pip=(environment/bin/python -m pip -q --disable-pip-version-check)
  case $form in
    wheel) "${pip[@]}" wheel --no-deps -w dist "$checkout" && package=(dist/*) ;;
    sdist) "$checkout/.venv/bin/python" -m build --sdist -o dist "$checkout" && package=(dist/*) ;;
    # Some users set this flag for everything that they build.
    git) package=("git+file://$checkout") && export CXXFLAGS=-march=native ;;
  esac
  "${pip[@]}" install --no-compile "${package[0]}" 'numpy==1.26.*' 'ml_dtypes==0.5.*'

  test -f environment/lib/*/site-packages/foothill/py.typed
  test -f environment/lib/*/site-packages/foothill/csrc/device/device.cpp
  test -x environment/lib/*/site-packages/foothill/npu/site/bin/npu-smi
  environment/bin/python -c 'import importlib.util as u; assert not u.find_spec("torch_npu")'
  FOOTHILL_NPU_PYTHON=python environment/bin/python -c \
    'import importlib.util as u; assert u.find_spec("torch_npu")'
  test ! -e "$(echo environment/lib/*/site-packages)/torch_npu"
  [[ "$(environment/bin/foothill info)" == *"no   give PyTorch an npu device"*"foothill[torch]"* ]]
  printf '\0\0\100\100\0\0\200\100' > a.bin  # 3 and 4
  printf '\0\0\240\100' > five.bin
  environment/bin/foothill run normf a=a.bin:float32:2 --set n=2 -o golden.safetensors
  environment/bin/foothill compare golden.safetensors five.bin --steps 0
  environment/bin/foothill cc "$checkout/examples/c_client/quantize.cpp" -o quantize
  test "$(env -i ./quantize)" = "20 40 -40 80"
  environment/bin/foothill cc "$checkout/tests/acl/c/without_pytorch.c" -o without_pytorch
  test "$(env -i ./without_pytorch)" = "the pages' operators ran"
  [[ "$(env -i ./without_pytorch composite)" == "500000 "*"-m pip install torch"* ]]
  echo "Installed from the $form, and it works."
done

"${pip[@]}" install --no-compile pytest hypothesis
echo 'def test_nothing_warns(): assert __import__("foothill_startup")' > test_warnings.py
FOOTHILL_NPU_PYTHON=python environment/bin/python -m pytest -q -W error test_warnings.py
environment/bin/python -m pytest -q -p no:cacheprovider \
  "$checkout"/tests/generic/test_{accuracy,properties}.py "$checkout/tests/golden/test_cases_command.py"
