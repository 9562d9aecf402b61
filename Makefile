# Each target makes the virtual environment that it needs, and rebuilds it when a source changes.
PYTHON ?= python3
NATIVE := $(shell find csrc include -type f)
BUILD_INPUTS := pyproject.toml CMakeLists.txt $(NATIVE)

.PHONY: run test test-all bench lint clean

run: .venv-run/installed
	@.venv-run/bin/python -m foothill.cli.demo

test: .venv/installed
	.venv/bin/pytest -q

# The benchmark checks every large workload's result against float64.
test-all: lint test bench

bench: .venv/installed
	.venv/bin/foothill bench

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/clang-format --dry-run --Werror $(shell find csrc include tests examples benchmarks -name '*.h' -o -name '*.c' -o -name '*.cpp')

clean:
	rm -rf .venv .venv-run build dist

.venv/installed: EXTRAS := [test,lint]
%/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install -q --disable-pip-version-check \
		--config-settings=build-dir=$*/build -e '.$(EXTRAS)'
	@touch $@
