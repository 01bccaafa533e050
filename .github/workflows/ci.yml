name: CI

on:
  push:
    branches: [main]
  pull_request:
  # Advisories appear without any commit.
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # `cargo xtask upgrade` builds the released commit.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      - run: .ci/run
        env:
          RUSTUP_TOOLCHAIN: "1.95"

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
