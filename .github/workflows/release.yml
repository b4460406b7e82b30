name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  IMAGE: ghcr.io/${{ github.repository }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: x86_64, runner: ubuntu-24.04}
          - {arch: aarch64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image, and try it
        run: |
          docker build -f deploy/Dockerfile -t truetail .
          test "$(docker run --rm truetail --version)" = "truetail ${GITHUB_REF_NAME#v}"
          docker run --rm truetail demo --duration 3s
      - name: Take the image's own binary, so that the two cannot differ
        run: docker cp "$(docker create truetail):/truetail" "truetail-linux-$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: truetail-linux-${{ matrix.arch }}
          path: truetail-linux-${{ matrix.arch }}
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Push this architecture's image
        run: |
          docker tag truetail "${IMAGE,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker push "${IMAGE,,}:${GITHUB_REF_NAME#v}-$ARCH"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: truetail-linux-*
          merge-multiple: true
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - name: Join the two images under one tag
        run: |
          tag="${IMAGE,,}:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$tag" "$tag-x86_64" "$tag-aarch64"
      - name: Publish the binaries with their checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum truetail-linux-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes truetail-linux-* SHA256SUMS
