#!/usr/bin/env bash
# Takes the place of the program that it is linked as. A board is qemu, and what would build or
# measure for minutes only checks its arguments. $PROJECT is the repository, and $BUILD its build.
set -euo pipefail

case "$(basename "$0") $*" in
  "scp "*) mkdir -p board && cp "${@:1:$#-1}" board ;;
  "ssh board "*llama-*) cd board && env "${@:2}" ;;
  "llama-bench "*)
    test -f "${GGML_BACKEND_PATH:-$0}"
    for word in "$@"; do
      [[ $word != -* ]] || grep -q "== \"$word\"" "$BUILD/llama.cpp/source/tools/llama-bench/llama-bench.cpp"
    done
    ;;
  "test-backend-ops "*) "$BUILD/ggml/bin/test-backend-ops" support "$@" ;;
  "ssh board "*) cd board && "$BUILD/qemu/qemu-riscv64" -cpu rv64,v=true,vlen=256 "${@:2}" ;;
  "make "*) /usr/bin/make --dry-run -C "$PROJECT" "$@" ;;
  "cmake --preset "*) cd "$PROJECT" && /usr/bin/cmake --list-presets | grep "\"$2\"" ;;
  "cmake --build --preset "*) cd "$PROJECT" && /usr/bin/cmake --build --list-presets | grep "\"$3\"" ;;
  "cmake "*) /usr/bin/cmake "$@" ;;
  "ctest --preset "*) cd "$PROJECT" && /usr/bin/ctest --list-presets | grep "\"$2\"" ;;
  "lit "*) cd "$PROJECT" && build/venv/bin/lit --show-tests "$@" ;;
  "pytest "*) cd "$PROJECT" && build/venv/bin/pytest --collect-only --quiet "$@" ;;
  "python "*) cd "$PROJECT" && build/venv/bin/python test/docs/stand-ins/parse_only.py "$@" ;;
  *) echo "nothing stands in for: $0 $*" >&2 && exit 1 ;;
esac
