# Pushing a tag such as v1.2.3 publishes the binaries, the image and the chart under the repository that runs this.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  NAME: bigquery-quota-exporter

jobs:
  chart:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the crate and the chart have the tag's version
        id: version
        run: |
          version=${GITHUB_REF_NAME#v}
          expect() { grep -qxF "$2" "$1" || { echo "::error::The tag is $GITHUB_REF_NAME, but $1 lacks the line: $2"; exit 1; }; }
          expect Cargo.toml "version = \"$version\""
          expect "deploy/helm/$NAME/Chart.yaml" "version: $version"
          expect "deploy/helm/$NAME/Chart.yaml" "appVersion: $version"
      - name: Package the chart, pointed at this repository's image
        id: package
        run: |
          sed -i "s|^  repository: \"\"|  repository: ghcr.io/${GITHUB_REPOSITORY,,}|" "deploy/helm/$NAME/values.yaml"
          helm package "deploy/helm/$NAME" --destination dist
      - uses: actions/upload-artifact@v5
        with:
          name: chart
          path: dist
          if-no-files-found: error

  build:
    needs: chart
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image and run its demo
        run: |
          docker build --pull --tag "$NAME:$ARCH" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" .
          docker run --name demo --network none "$NAME:$ARCH" report --demo
          mkdir dist
          docker save --output "dist/image-$ARCH.tar" "$NAME:$ARCH"
      # The image's builder has an older glibc than the runner, so its binary runs on more machines.
      - name: Archive the image's binary
        run: |
          folder=$NAME-${GITHUB_REF_NAME#v}.linux-$ARCH
          mkdir "$folder"
          docker cp "demo:/usr/local/bin/$NAME" "$folder"
          cp LICENSE config.example.yaml "deploy/systemd/$NAME.service" "$folder"
          tar --create --gzip --owner=0 --group=0 --file "dist/$folder.tar.gz" "$folder"
      - uses: actions/upload-artifact@v5
        with:
          name: linux-${{ matrix.arch }}
          path: dist
          if-no-files-found: error

  # Only this job can write, and it starts after every build has passed.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Push the image and the chart
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "image-$arch.tar"
            docker tag "$NAME:$arch" "$image:$version-$arch"
            docker push "$image:$version-$arch"
          done
          docker buildx imagetools create --tag "$image:$version" "$image:$version-"{amd64,arm64}
          helm push "$NAME-$version.tgz" "oci://$image/charts"
      - name: Create the release
        run: |
          sha256sum "$NAME"-* >SHA256SUMS
          flags=(--repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" "$NAME"-* SHA256SUMS
