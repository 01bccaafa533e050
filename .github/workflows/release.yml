# A tag that names the workspace's version, such as v0.2.0, makes a draft release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - target: aarch64-unknown-linux-gnu
            runner: ubuntu-22.04-arm
          - target: aarch64-apple-darwin
            runner: macos-15
          - target: x86_64-apple-darwin
            runner: macos-15-intel
          - target: x86_64-pc-windows-msvc
            runner: windows-2025
    runs-on: ${{ matrix.runner }}
    env:
      AWS_LC_SYS_PREBUILT_NASM: "1"
      # So that the programs need no Visual C++ runtime to be installed.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo install --locked --path crates/kubecred --root built
      - name: Start the daemon, and reach it through the plugin
        env:
          KUBECRED_STORE: file
        run: |
          built/bin/kubecred daemon start
          built/bin/kubecred-exec daemon status
          built/bin/kubecred daemon stop
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: built/bin
          if-no-files-found: error

  package:
    needs: build
    # The binaries need a glibc as new as the one that they were built with.
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v4
        with:
          path: ${{ runner.temp }}/foreign
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Package and check
        env:
          MAINTAINER: ${{ vars.MAINTAINER || github.repository_owner }}
        run: |
          cargo xtask dist --check --foreign "$RUNNER_TEMP/foreign" \
            --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --maintainer "$MAINTAINER"
      - name: Check that the tag names this version
        run: test -f "target/dist/kubecred_${GITHUB_REF_NAME#v}_amd64.deb"
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes target/dist/*
        env:
          GH_TOKEN: ${{ github.token }}
