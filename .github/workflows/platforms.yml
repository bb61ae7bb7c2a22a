# The tests of `tox -e arm` and `tox -e windows`, on real machines. This workflow has not run yet.
name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

env:
  HF_HUB_DISABLE_TELEMETRY: "1"
  OPENVINO_TELEMETRY_OPTOUT: "1"
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install
        run: |
          python -m pip install "pip>=25.1"
          python -m pip install --group test-platforms ".[author]" \
            ./sample_backends/{sample,onnxruntime,openvino,litert}
      - name: Test
        run: python -m pytest @tests/platforms/arm.txt @tests/platforms/windows.txt
      - name: Sweep both engines
        if: ${{ !cancelled() && runner.arch == 'ARM64' }}
        run: |
          python -m benchmarks.arm OnnxRuntime --python "$(command -v python)"
          python -m benchmarks.arm OpenVino --python "$(command -v python)"
