name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  executable:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, system: linux-x64 }
          - { runner: ubuntu-24.04-arm, system: linux-arm64 }
          - { runner: macos-15-intel, system: darwin-x64 }
          - { runner: macos-15, system: darwin-arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - run: npm ci --no-audit --no-fund
      - run: npm run build:binary
      - name: Check that it starts, and has the tag's version
        run: test "v$(build/docker-orchestrate --version)" = "$GITHUB_REF_NAME"
      - name: Pack it with its licences
        env:
          SYSTEM: ${{ matrix.system }}
        run: tar -czf "docker-orchestrate-$SYSTEM.tar.gz" -C build docker-orchestrate LICENSE THIRD-PARTY-NOTICES.txt
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: docker-orchestrate-*.tar.gz
          if-no-files-found: error

  publish:
    needs: [ci, executable]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - uses: actions/download-artifact@v5
        with:
          path: release
          merge-multiple: true
      - run: npm ci --no-audit --no-fund
      - run: npm pack --pack-destination release
      - name: Publish, with checksums
        working-directory: release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz *.tgz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *
