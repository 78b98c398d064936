name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  commands:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.12"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: The README's first command
        run: python make.py train --suite quick --decisions 50000
      - name: Every command, as a user runs it
        run: python make.py test -m "slow or not slow" tests/test_systems.py tests/api/test_timetables.py
