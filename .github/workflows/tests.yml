name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Linux
    runs-on: ubuntu-24.04 # It comes with Chromium.
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: bash .ci/run

  # Every test but the GPU's, because Triton exists only for Linux.
  elsewhere:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: macOS, runner: macos-latest }
          - { name: Windows, runner: windows-latest }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[test]" playwright
      - run: python -m playwright install chromium
      - run: python -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal --ignore=tests/gpu
        env:
          # Windows may lack the symbolic links of the model's cache, and warnings fail a test.
          HF_HUB_DISABLE_SYMLINKS_WARNING: "1"
