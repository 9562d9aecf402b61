# Each target makes the virtual environment that it needs, and rebuilds it when a source changes.
PYTHON ?= python3
NATIVE := $(shell find csrc include -type f)
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(NATIVE)
# Threads that spin while they wait would starve the other test process.
PYTEST := OMP_WAIT_POLICY=passive .venv/bin/pytest -q -n 2 --dist worksteal

.PHONY: run test test-all bench lint gpu gpu-wheels clean

run: .venv-run/installed
	@.venv-run/bin/python -m foothill.cli.demo

test: .venv/installed
	$(PYTEST)
	FOOTHILL_BACKEND=triton TRITON_INTERPRET=1 $(PYTEST)

# The benchmark checks every large workload's result against float64.
test-all: lint test bench

bench: .venv/installed
	.venv/bin/foothill bench

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/clang-format --dry-run --Werror $(shell find csrc include tests examples benchmarks -name '*.h' -o -name '*.c' -o -name '*.cpp')

# For a machine with no network, whose Python has NumPy, PyTorch and Triton. Run `make gpu-wheels`
# elsewhere first, and bring .wheels along.
GPU_PYTHON := PYTHONPATH=$(CURDIR)/.gpu $(PYTHON)
gpu:
	$(PYTHON) -m pip install -q --no-index --no-deps --upgrade --target .gpu .wheels/*.whl
	$(GPU_PYTHON) -m pip install -q --no-index --no-deps --no-build-isolation --target .gpu --upgrade .
	FOOTHILL_BACKEND=triton $(GPU_PYTHON) -m pytest -q
	$(GPU_PYTHON) -m foothill bench --device cuda --rounds 5 \
		add_rms_norm_quant upsample_nearest3d_backward exp_segsum_backward normf

gpu-wheels:
	$(PYTHON) -m pip download -q --dest .wheels --only-binary :all: --python-version 3.12 \
		scikit-build-core nanobind ml_dtypes en_dtypes typer rich find_libpython pytest
	rm .wheels/numpy-*

clean:
	rm -rf .gpu .wheels .venv .venv-run build dist

.venv/installed: EXTRAS := [test,lint]
%/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install -q --disable-pip-version-check \
		--config-settings=build-dir=$*/build -e '.$(EXTRAS)'
	@touch $@
