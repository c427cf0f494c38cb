# Copy to .github/workflows/complexity.yml.
# Set the repository variable NNCOMPLEXITY_GIT to the URL of your clone of nncomplexity.
name: Complexity
on: [push, pull_request]
permissions:
  contents: read
jobs:
  budget:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          lfs: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "git+$NNCOMPLEXITY_GIT"
        env:
          NNCOMPLEXITY_GIT: ${{ vars.NNCOMPLEXITY_GIT }}
      - run: nncomplexity check proposal.toml --baseline baseline.json
