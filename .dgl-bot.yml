# This repository's own pipeline: it tests the loader.
timeout: 1h
env:
  # First on the path, so that a job imports its checkout's loader and never an installed copy.
  PYTHONPATH: "${WORKSPACE}/loader"

stages:
  - name: Lint Check
    timeout: 5m
    run:
      - python -m ruff check loader tests/loader
      - python -m ruff format --check loader tests/loader
      # ruff bans importing torchdata. This bans depending on it; the line with `msg` is ruff's own rule.
      - "! git grep -in torchdata -- '*.toml' '*.txt' '*.lock' '*env*.yml' '*Dockerfile*' | grep -v 'msg ='"

  - name: Torch CPU Unit test
    needs: [Lint Check]
    timeout: 20m
    run: python -m pytest tests/loader --junitxml=unit.xml
    junit: unit.xml

  - name: Torch GPU Unit test
    needs: [Lint Check]
    runs_on: gpu
    optional: true
    timeout: 20m
    env: {BOLTPIPE_REQUIRE_GPU: "1"}
    run: [nvidia-smi, python -m pytest tests/loader --junitxml=unit.xml]
    junit: unit.xml

  - name: Torch CPU (Win64) Unit test
    needs: [Lint Check]
    runs_on: win64
    optional: true
    timeout: 40m
    run: python -m pytest tests/loader --junitxml=unit.xml
    junit: unit.xml

  - name: GraphSAGE example
    needs: [Lint Check]
    timeout: 20m
    run: python -m boltpipe.examples.graphsage

suites:
  unit: {kind: tests, run: python -m pytest tests/loader --junitxml=unit.xml, junit: unit.xml}
  kernel: {kind: pytest-benchmark, path: loader/perf/kernel, imports: [boltpipe]}
  api: {kind: pytest-benchmark, path: loader/perf/api, imports: [boltpipe]}
  sampling: {kind: pytest-benchmark, path: loader/perf/sampling, imports: [boltpipe]}
  model_speed: {kind: pytest-benchmark, path: loader/perf/model_speed, imports: [boltpipe]}
