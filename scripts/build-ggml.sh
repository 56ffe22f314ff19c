#!/usr/bin/env bash
# `build-ggml.sh JOBS GOAL...` builds the plug-in for llama.cpp, and those goals of its project. The
# environment has the variables that docs/llama-cpp.md describes.
set -euo pipefail

project=$PWD/lib/Integrations/Ggml/Plugin
folder=build/ggml
read -r -a options <<<"${LLAMA_CMAKE_ARGS:-}"
case ${TARGET:=host} in
host) ;;
riscv64 | aarch64)
  scripts/install-packages.sh "libstdc++-12-dev-${TARGET/aarch/arm}-cross"
  folder+=/$TARGET
  options+=(--toolchain "$project/Cross.cmake" "-DARCHITECTURE=$TARGET")
  ;;
*)
  echo "TARGET must be host, riscv64 or aarch64, not '$TARGET'." >&2
  exit 2
  ;;
esac

if [ -z "${LLAMA_CPP:-}" ]; then
  LLAMA_CPP=build/llama.cpp/source
  make --no-print-directory --silent "$LLAMA_CPP"
fi
cmake -S "$project" -B "$folder" -G Ninja --log-level WARNING -DCMAKE_BUILD_TYPE=Release \
  "-DLLAMA_CPP=$(realpath -m "${LLAMA_CPP/#\~/$HOME}")" \
  "-DEPIFUSE_GGML_KERNELS=$PWD/build/bin/epifuse-ggml-kernels" "${options[@]}"
ninja -C "$folder" -j "$1" ggml-epifuse "${@:2}"
