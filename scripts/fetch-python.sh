#!/usr/bin/env bash
# Installs a version of CPython from conda-forge into the given folder. Debian 12 has only 3.11.
set -euo pipefail

if ! command -v micromamba >/dev/null; then
  echo "Python $1 comes from conda-forge with micromamba, which is not on the PATH;" \
    "see https://mamba.readthedocs.io for how to install it" >&2
  exit 1
fi
rm -rf "$2"
micromamba create --yes --quiet --prefix "$(realpath -m "$2")" \
  --override-channels --channel conda-forge "python=$1" "python_abi=*=*_cp${1/./}" pip
