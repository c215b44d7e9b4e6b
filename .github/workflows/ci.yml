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
    timeout-minutes: 45
    container:
      image: golang:1.26-bookworm # Debian, since Ubuntu has Chromium only as a snap
      options: --init # reaps the processes that tests kill
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - uses: actions/cache@v4
        with:
          path: |
            /go/pkg/mod
            ~/.cache/go-build
          key: go-${{ hashFiles('go.sum', '.ci/run') }}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
