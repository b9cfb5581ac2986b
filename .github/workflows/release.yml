name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  GH_TOKEN: ${{ github.token }}

jobs:
  build:
    strategy:
      matrix:
        include:
        - {runner: ubuntu-22.04, arch: amd64}
        - {runner: ubuntu-22.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
    - uses: actions/checkout@v4
    - run: rustup default 1.95
    - name: Check that the tag is the version
      run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --package elevon | sed 's/.*[#@]//')"
    - run: cargo xtask dist
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.arch }}
        path: target/dist/*
    - name: Push the image
      run: |
        image="ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME-${{ matrix.arch }}"
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
        docker build --file Containerfile --tag "$image" .
        docker push "$image"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
    - uses: actions/checkout@v4
    - uses: actions/download-artifact@v4
      with: {path: dist, merge-multiple: true}
    - name: Publish the image, the chart and the tarballs
      run: |
        repository="ghcr.io/${GITHUB_REPOSITORY,,}"
        image="$repository:$GITHUB_REF_NAME"
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
        docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"

        sed -i "s|repository: localhost/elevon|repository: $repository|" charts/elevon/values.yaml
        helm package charts/elevon --destination dist --version "${GITHUB_REF_NAME#v}" --app-version "${GITHUB_REF_NAME#v}"
        helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
        helm push dist/elevon-*.tgz "oci://$repository/charts"

        gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md dist/*
