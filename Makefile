# Each target makes the virtual environment that it needs, and rebuilds it when a source changes.
PYTHON ?= python3
BUILD_INPUTS := pyproject.toml CMakeLists.txt src/foothill_startup.pth $(shell find csrc include -type f)
PIP := -m pip --disable-pip-version-check -q
# Modules are compiled when first imported, and the tests start Python hundreds of times.
unexport PYTHONDONTWRITEBYTECODE
# Threads that spin while they wait would starve the other test process.
test test-quick test-arm test-sanitized test-callers test-install test-versions: export OMP_WAIT_POLICY := passive
PYTEST := -m pytest -q -n 2 --dist worksteal

.PHONY: run test test-arm test-sanitized test-install test-versions test-all bench lint clean
.PHONY: demo manual test-device-sanitized test-callers test-quick generate gpu gpu-build gpu-test gpu-bench gpu-wheels

run: .venv-run/installed
	@.venv-run/bin/python -m foothill.cli.demo

# The virtual device stops a program that lacks a wait, and then runs it with the wait.
demo: export PATH := $(CURDIR)/.venv/bin:$(PATH)
demo: .venv/installed
	@foothill npu cat -n examples/missing_wait.py
	foothill npu python examples/missing_wait.py 2>&1 | grep -A 9 '^foothill.AclError'
	sed 's/# Missing: //' examples/missing_wait.py | foothill npu python -

test: .venv/installed
	.venv/bin/python $(PYTEST)
	FOOTHILL_BACKEND=triton TRITON_INTERPRET=1 .venv/bin/python $(PYTEST)

# Every operator and call against its reference, without whole programs or compilation.
test-quick: .venv/installed
	.venv/bin/python $(PYTEST) tests/ops tests/core/test_products.py tests/test_generated.py \
		$(patsubst %,tests/generic/test_%.py,accuracy arrays outputs) \
		tests/acl/test_every_operator.py tests/npu/calls/test_every_call.py -m 'not huge' \
		-k 'not (opcheck or node or inductor or compil)'

# For an emulator and the sanitizers, which are slow.
KERNEL_TESTS := -m 'not huge' tests/generic/test_properties.py tests/backends/test_conversions.py \
	$(patsubst %,tests/backends/test_%.py,int8_product float_product attention_kernel composite_steps) \
	$(if $(FULL_TESTS),tests/ops tests/generic/test_same_bytes.py, \
	tests/ops/test_hifloat8.py tests/generic/test_same_bytes.py::test_instruction_sets_and_threads)

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
test-arm: .venv/installed
	PATH="$(CURDIR)/.venv/bin:$$PATH" cmake -S tests/arm -B build/arm -G Ninja -DFOOTHILL_WERROR=ON
	.venv/bin/cmake --build build/arm -j 2
	.venv/bin/python $(PYTEST) $(KERNEL_TESTS) -k 'not avx' \
		--replay 'qemu-aarch64 -L /usr/aarch64-linux-gnu build/arm/replay'

# Python itself is not instrumented, so the runtimes are loaded first, and its leaks are ignored.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
test-sanitized: .venv/installed .venv-sanitized/installed
	LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 SANITIZED_TESTS=1 \
		.venv-sanitized/bin/python $(PYTEST) $(KERNEL_TESTS) \
		$(if $(FULL_TESTS),tests/generic/test_shortcut.py) tests/acl/test_c_interface.py::test_scenario

# The device is compiled on first use, so it needs no environment of its own.
test-device-sanitized: export FOOTHILL_NPU_CXXFLAGS := $(SANITIZE) -g1 -Wall -Wextra -Werror
test-device-sanitized: .venv/installed
	.venv/bin/foothill npu true
	LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 FULL_TESTS= \
		.venv/bin/python -m pytest -q tests/npu/device -k 'test_on_device or ranks or exiting'

# Other projects' own Ascend code. CI takes a short test of each kind. The other trainers need an
# older huggingface_hub, which lacks the pytest plugin that .venv's declares.
CALLERS := .venv-callers$(if $(FULL_TESTS),-all)
test-callers: $(CALLERS)/installed .venv-sglang/installed
	$(CALLERS)/bin/python -m pytest -q -p no:huggingface_hub tests/callers

test-install: .venv/installed
	tests/install.sh wheel $(if $(FULL_TESTS),sdist git)

# The PyTorch versions that Ascend's users have. Each downloads gigabytes.
test-versions:
	tests/versions.sh 2.7.1 'numpy==1.26.*' 'ml_dtypes==0.5.*'
	tests/versions.sh 2.10.0

# The benchmark checks every large workload's result against float64.
test-all:
	$(MAKE) lint manual test test-arm test-sanitized test-device-sanitized test-callers test-install bench FULL_TESTS=1
	$(MAKE) test-versions

bench: .venv/installed
	.venv/bin/foothill bench

# Headers, exports and pages of the manual, from the operators' declarations.
generate: .venv/installed
	.venv/bin/python tools/generate.py

# The manual as a site, in build/manual. A broken link or anchor fails it.
manual: .venv/installed
	rm -rf build/manual-pages && mkdir -p build/manual-pages
	cp -r *.md LICENSE docs examples include build/manual-pages
	.venv/bin/mkdocs build

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports --no-logo
	.venv/bin/clang-format --dry-run --Werror $(shell find csrc include tests examples benchmarks -name '*.h' -o -name '*.c' -o -name '*.cpp')

# For a machine with no network, whose Python has NumPy, PyTorch and Triton. Run `make gpu-wheels`
# elsewhere first, and bring .wheels along. Each step can be run on its own.
GPU_PYTHON := PYTHONPATH=$(CURDIR)/.gpu PYTHONUNBUFFERED=1 $(PYTHON)
GPU_LOG ?= gpu-figures.jsonl
GPU_SUITES ?= add_rms_norm_quant upsample_nearest3d_backward exp_segsum_backward normf
gpu:
	$(MAKE) --keep-going --jobs 1 gpu-bench gpu-test

gpu-build: .gpu/installed
.gpu/installed: $(BUILD_INPUTS) $(shell find src -name '*.py')
	$(PYTHON) -m pip install -q --no-index --no-deps --upgrade --target .gpu .wheels/*.whl
	$(GPU_PYTHON) -m pip install -q --no-index --no-deps --no-build-isolation --target .gpu --upgrade .
	@touch $@

# The tests spend their time compiling kernels, so each core gets a process.
gpu-test: gpu-build
	FOOTHILL_BACKEND=triton OMP_NUM_THREADS=1 $(GPU_PYTHON) -m pytest -q -n auto --dist worksteal

gpu-bench: gpu-build
	$(GPU_PYTHON) -m foothill bench --device cuda --rounds 5 --log $(GPU_LOG) $(GPU_SUITES)

gpu-wheels:
	$(PYTHON) -m pip download -q --dest .wheels --only-binary :all: --python-version 3.12 \
		scikit-build-core nanobind ml_dtypes en_dtypes typer rich safetensors find_libpython \
		pytest pytest-xdist hypothesis
	rm .wheels/numpy-*

clean:
	rm -rf .gpu .wheels .venv .venv-* build dist

# Both share one build folder, so the kernels are compiled once.
.venv/installed: EXTRAS := [test,lint,manual]
%/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv $*
	$*/bin/python $(PIP) install --no-compile -e '.$(EXTRAS)'
	@touch $@

# With --no-deps, since some of their dependencies would replace PyTorch.
$(CALLERS)/installed: .venv/installed examples/training-requirements.txt
	$(PYTHON) -m venv $(CALLERS)
	cd $(CALLERS) && for folder in lib/*/site-packages; do \
		echo "import site; site.addsitedir('$(CURDIR)/.venv/$$folder')" > $$folder/borrowed.pth; done
	$(CALLERS)/bin/python $(PIP) install --no-compile --no-deps -c examples/training-requirements.txt \
		llamafactory deepspeed einops hjson msgpack psutil py-cpuinfo mmengine addict platformdirs termcolor yapf \
		$(if $(FULL_TESTS),verl ms-swift)
	$(if $(FULL_TESTS),$(CALLERS)/bin/python $(PIP) install --no-compile transformers==5.5.4 \
		accelerate==1.11.0 peft==0.18.1 'kernels<0.13' omegaconf datasets torchdata ray tensordict modelscope json_repair)
	@touch $@

# A folder for PYTHONPATH, made as docs/guides/serving.md says.
.venv-sglang/installed: examples/sglang-requirements.txt | .venv/installed
	rm -rf $(@D)
	.venv/bin/python $(PIP) install --no-compile --no-deps --target $(@D) -r $<
	echo > $(@D)/torchvision/_meta_registrations.py
	@touch $@

# It borrows the other packages from .venv.
.venv-sanitized/installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-sanitized
	.venv-sanitized/bin/python $(PIP) install --no-deps -e . --config-settings=build-dir=build/sanitized \
		--config-settings=install.strip=false --config-settings=cmake.define.CMAKE_CXX_FLAGS='$(SANITIZE)' \
		--config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE='-Og -g1'
	cd .venv-sanitized && for folder in lib/*/site-packages; do \
		echo "$(CURDIR)/.venv/$$folder" > $$folder/borrowed.pth; done
	@touch $@
