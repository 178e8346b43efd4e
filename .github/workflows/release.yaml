name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  TAG: ${{ github.ref_name }}

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml

  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    container:
      # What is linked on Debian 12 runs on RHEL 9. buildah makes namespaces.
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update && apt-get install -y --no-install-recommends buildah
      - run: make dist-build
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  publish:
    needs: [ci, build]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      attestations: write
      contents: write
      id-token: write
      packages: write
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: apt-get update && apt-get install -y --no-install-recommends buildah gh skopeo
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist

      - id: assemble
        shell: bash
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          make dist-assemble IMAGE="$image" RUNBOOK_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$TAG/docs/runbooks.md"
          printf 'image=%s\ndigest=%s\n' "$image" "$(cat dist/images/digest)" >>"$GITHUB_OUTPUT"

      # skopeo, Helm and the attestation all read Docker's file.
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir -p "$HOME/.docker"
          printf %s "$GH_TOKEN" |
            skopeo login --authfile "$HOME/.docker/config.json" --username "$GITHUB_ACTOR" --password-stdin ghcr.io
      - run: make dist-push

      - uses: actions/attest-build-provenance@v2
        with:
          subject-name: ${{ steps.assemble.outputs.image }}
          subject-digest: ${{ steps.assemble.outputs.digest }}
          push-to-registry: true
      - uses: actions/attest-build-provenance@v2
        with:
          subject-checksums: dist/files/SHA256SUMS

      - env:
          GH_TOKEN: ${{ github.token }}
        run: make dist-announce
