name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: bash .ci/run
      - run: .venv/bin/python -m tests.platforms.install sdist
      - run: .venv/bin/python -m tests.platforms.oldest_clang
      - name: Run every case on the back ends that .ci/run only samples
        run: .venv/bin/pytest -n auto --backend simulator --backend simulator-256 --backend baseline

  wheels:
    strategy:
      fail-fast: false
      matrix:
        # macos-14 has Xcode 15, the oldest that we support.
        os: [macos-14, macos-15, ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.os }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "14.0"
      ARCHFLAGS: -arch arm64
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Build the wheel
        run: python -m pip wheel --no-deps --wheel-dir dist .
      - name: Install the wheel in place of the checkout
        run: |
          python -m pip install "$(echo dist/*.whl)[cpu,test]"
          rm -r mlx_kernels
      - name: Test it on Linux
        if: runner.os == 'Linux'
        run: |
          python -m mlx_kernels
          python -m pytest -n auto --ignore tests/platforms
      - name: Test it on the CPU of a Mac, whose virtual GPU cannot run our kernels
        if: runner.os == 'macOS'
        run: python -m pytest -n auto --ignore tests/platforms --backend neon -k neon
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist/*.whl
