name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
        env:
          PIP_NO_CACHE_DIR: "1" # A second copy of PyTorch's CUDA libraries could fill the disk.

  oldest:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: .ci/oldest

  without-extras:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 15
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - run: nncomplexity report examples/proposal.toml -o build/report.html -o build/report.docx -o build/report.xlsx
      - run: nncomplexity check examples/proposal.toml --baseline examples/baseline.json
