name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    defaults:
      run:
        shell: bash
    env:
      EMONB_TEST_ENCODER: openai/whisper-tiny
      PYTHONUTF8: 1
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install uv
      - run: uv pip install --system --torch-backend cpu --editable ".[test,pretrained]"
      - name: Run ruff, mypy and pytest
        run: python tests/run_checks.py
