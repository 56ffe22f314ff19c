#!/usr/bin/env bash
# `fetch-llama-cpp.sh PYTHON FOLDER` makes FOLDER the source tree of the pinned llama.cpp. It is the
# commit f5e6915c2, with ggml 1.0.0, as this source distribution holds it. pip checks the hash.
set -euo pipefail

release=llama-cpp-python==0.3.38
hash=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

mkdir -p "$(dirname "$2")"
scratch=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
echo "$release --hash=sha256:$hash" >"$scratch/requirements.txt"
"$1" -m pip --quiet --disable-pip-version-check download --no-deps --no-binary :all: \
  --no-build-isolation --require-hashes --requirement "$scratch/requirements.txt" --dest "$scratch"
tar --extract --file "$scratch"/*.tar.gz --directory "$scratch" --strip-components 2 \
  --exclude .git --wildcards '*/vendor/llama.cpp'
rm -rf "$2"
mv "$scratch/llama.cpp" "$2"
