name: Newest Ray

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  matrix:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for the version, and to update projects of earlier releases
      - uses: ./.github/actions/setup
      - run: .venv/bin/pip install --upgrade "ray[rllib]"
      - run: .venv/bin/python -m scaffold matrix --shard ${{ matrix.shard }}/3
      - if: matrix.shard == 1
        run: .venv/bin/python -m pytest -n 2 tests/contract tests/test_contract.py
