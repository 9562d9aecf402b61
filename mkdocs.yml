# `make manual` copies the pages, and the files that they link to, into docs_dir.
site_name: foothill
docs_dir: build/manual-pages
site_dir: build/manual
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: mkdocs
  highlightjs: false  # it would be fetched from another site

nav:
  - Home: README.md
  - Contents: docs/index.md
  - docs/glossary.md
  - Guides:
      - docs/guides/ci.md
      - docs/guides/mocks.md
      - docs/guides/training.md
      - docs/guides/serving.md
      - docs/guides/models.md
      - docs/guides/triton.md
      - docs/guides/c_programs.md
      - docs/guides/llama_cpp.md
      - docs/guides/checking_a_kernel.md
      - docs/guides/surprises.md
  - Reference:
      - The virtual device:
          - docs/reference/npu.md
          - docs/reference/faults.md
          - docs/reference/graphs.md
          - docs/reference/report.md
      - torch_npu:
          - docs/reference/torch_npu.md
          - docs/reference/torch_npu_calls.md
      - aclnn:
          - docs/reference/c_interface.md
          - docs/reference/runtime.md
          - docs/reference/two_phase.md
          - docs/reference/aclnn_operators.md
      - The plain functions:
          - docs/reference/calls.md
          - docs/reference/pytorch.md
          - docs/reference/gpu.md
          - docs/reference/operators/add_rms_norm_quant.md
          - docs/reference/operators/upsample_nearest3d.md
          - docs/reference/operators/exp_segsum.md
          - docs/reference/operators/norm.md
          - docs/reference/operators/rms_norm.md
          - docs/reference/operators/layers.md
          - docs/reference/operators/dynamic_quant.md
          - docs/reference/operators/hifloat8.md
      - Commands:
          - docs/reference/command_line.md
          - docs/reference/tolerances.md
      - docs/reference/products.md
      - docs/reference/performance.md
  - Internals:
      - docs/internals/architecture.md
      - docs/internals/kernels.md
      - docs/internals/device.md
      - docs/internals/adding_a_call.md
      - docs/internals/adding_an_aclnn_operator.md
      - docs/internals/adding_a_kernel_operator.md
      - docs/internals/checks.md
  - CHANGELOG.md
  - CONTRIBUTING.md
