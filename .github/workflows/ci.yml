name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # for the version, and to update projects of earlier releases
      - uses: docker://rhysd/actionlint:1.7.7
      - uses: ./.github/actions/setup
      - run: make test

  matrix-cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: ./.github/actions/setup
      - run: .venv/bin/python -m scaffold matrix --shard ${{ matrix.shard }}/6
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: matrix-cpu-${{ matrix.shard }}
          path: build/matrix.xml

  matrix-gpu:
    # Set the repository variable GPU_RUNNER to the runners' label. Code from forks stays off them.
    if: vars.GPU_RUNNER != '' && !github.event.pull_request.head.repo.fork
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        framework: [torch, tensorflow] # each brings CUDA libraries of its own
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: ./.github/actions/setup
      - name: Add TensorFlow's CUDA libraries
        if: matrix.framework == 'tensorflow'
        run: .venv/bin/pip install -c constraints.txt "tensorflow[and-cuda]"
      - run: .venv/bin/python -m scaffold matrix --device gpu --only framework=${{ matrix.framework }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: matrix-gpu-${{ matrix.framework }}
          path: build/matrix.xml
