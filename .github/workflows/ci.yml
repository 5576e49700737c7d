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
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
          cache: pip
          cache-dependency-path: requirements*.txt
      - uses: actions/setup-go@v7
        with:
          go-version: "1.27"
          check-latest: true
          cache: false
      - uses: actions/cache@v6
        with:
          path: ~/.cache/sealift-sandbox
          key: sandbox-${{ hashFiles('sandbox/tools.py', 'sandbox/go/**') }}
          restore-keys: sandbox-
      - run: bash .ci/run
