name: Newest MLX

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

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
      - name: Remove the pin
        run: sed -i -E 's/"mlx\[cpu\]==[^"]+"/"mlx[cpu]"/' pyproject.toml
      - run: bash .ci/run
