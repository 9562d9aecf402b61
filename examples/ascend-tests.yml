# Runs a project's Ascend tests on a runner that has no device.
name: Ascend tests

on: [push, pull_request]

env:
  # A wheel, a folder or a git URL.
  FOOTHILL: ./third_party/foothill

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        product: [a2, a3]
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      # The device is compiled on first use. It names its own files by PyTorch's version.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/foothill
          key: foothill-${{ runner.os }}-${{ hashFiles('pyproject.toml') }}
      - run: pip install "$FOOTHILL" 'torch==2.13.*' pytest .
      - run: foothill npu --product ${{ matrix.product }} pytest
