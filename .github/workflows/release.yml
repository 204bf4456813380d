name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    # Debian serves every architecture from one address, which the image for aarch64 needs.
    container: rust:1-bookworm
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - uses: actions/setup-go@v5
        with: { go-version-file: tests/conformance/go.mod, cache: false }
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - name: Install the tools
        shell: bash
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends python3-venv maven default-jdk-headless kcat
          python3 -m venv /opt/tools
          /opt/tools/bin/pip install --quiet -r packages/requirements-release.txt
          echo /opt/tools/bin >>"$GITHUB_PATH"
          rustup target add {x86_64,aarch64}-{unknown-linux-musl,apple-darwin} x86_64-pc-windows-gnu
      - run: tests/packaging/run
      - run: packages/release
      - run: packages/run-cross target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: |
            target/dist/mootlog*
            target/dist/SHA256SUMS

  # Each wheel's program runs once on the system that it is for.
  try:
    needs: build
    strategy:
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - uses: actions/download-artifact@v4
        with: { name: dist, path: dist }
      - run: pip install --no-index --find-links dist mootlog
      - run: mootlog run --topic orders -- mootlog ctl kill leader:orders-0
      - run: python -c "import mootlog; mootlog.Cluster(topics='orders').close()"

  draft:
    needs: try
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: { name: dist, path: dist }
      - run: gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
