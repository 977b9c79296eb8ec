name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  unit:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version: "1.27"
          check-latest: true
      - run: make test-unit
      - run: make vet-darwin
      - run: make vulncheck

  # The testbed needs Debian 12, and starts its own engines in the container.
  engines:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: debian:12
      options: --privileged --cgroupns=host --init
      # Engines cannot put overlay file systems on the container's own.
      volumes:
        - /var/tmp
        - /tmp
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl gcc git libc6-dev
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the stricter linters compare with an earlier commit
      - uses: actions/setup-go@v7
        with:
          go-version: "1.27"
          check-latest: true
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE" && .ci/run
