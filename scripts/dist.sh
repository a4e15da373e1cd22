#!/bin/sh
# Writes an archive of both binaries for each platform to dist/, with checksums.
# Run it as `make dist`. PLATFORMS, such as "linux/arm64", narrows the platforms.
set -eu

: "${VERSION:?is not set; run make dist}"
: "${OCB:?is not set; run make dist}"
: "${PLATFORMS:=linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}"

cd "$(dirname "$0")/.."
work=$PWD/build/dist
rm -rf dist "$work"
mkdir -p dist "$work"

# ocb takes settings from the environment. OCB is a command with arguments.
# shellcheck disable=SC2086
env "dist.version=$VERSION" "dist.output_path=$work/collector" \
	$OCB --config builder-config.yaml --skip-compilation

for platform in $PLATFORMS; do
	export GOOS="${platform%/*}" GOARCH="${platform#*/}" CGO_ENABLED=0
	name=genai-validator_${VERSION}_${GOOS}_${GOARCH}
	echo "Building $name"
	go build -C "$work/collector" -trimpath -ldflags '-s -w' -o "$work/$name/otelcol-genai"
	go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o "$work/$name/genai-validator" ./cmd/genai-validator
	cp -R LICENSE ./*.md deploy docs examples "$work/$name"
	tar -czf "dist/$name.tar.gz" -C "$work" "$name"
done

cd dist
shasum -a 256 -- *.tar.gz >SHA256SUMS
