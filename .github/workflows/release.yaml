# Publishes the image and the files of `cargo xtask dist` when the tag vVERSION is pushed.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

jobs:
  # MPI launchers run this image too, on whatever nodes their jobs choose.
  arm64-image:
    runs-on: ubuntu-24.04-arm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 fetch --locked
          cargo +1.95 xtask image

      - uses: actions/upload-artifact@v4
        with:
          name: arm64-image
          path: target/heliostat-image.tar
          if-no-files-found: error

  release:
    needs: arm64-image
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2

      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          echo "REPOSITORY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          cargo +1.95 fetch --locked
          cargo +1.95 xtask dist --repository "ghcr.io/${GITHUB_REPOSITORY,,}" \
            --url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"

      - name: Check that the archive holds the tag's version
        run: |
          tar --extract --file target/dist/heliostat-*-linux-amd64.tar.gz --directory "$RUNNER_TEMP"
          diff <("$RUNNER_TEMP/heliostat" --version) <(echo "heliostat ${GITHUB_REF_NAME#v}")

      - uses: actions/download-artifact@v4
        with:
          name: arm64-image
          path: target/arm64

      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image=$REPOSITORY:$version
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          skopeo copy "docker-archive:target/dist/heliostat-image-$version-linux-amd64.tar" "docker://$image-amd64"
          skopeo copy docker-archive:target/arm64/heliostat-image.tar "docker://$image-arm64"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/dist/*
