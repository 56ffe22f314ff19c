# Debian's libraries for another architecture, with clang: GCC 12 lacks the intrinsics that ggml's
# RVV code is written in. ARCHITECTURE is riscv64 or aarch64.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARCHITECTURE)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${ARCHITECTURE})
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
foreach(language C CXX ASM)
  set(CMAKE_${language}_COMPILER_TARGET ${ARCHITECTURE}-linux-gnu)
endforeach()
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()
# Debian has no libomp to cross-compile with.
set(GGML_OPENMP OFF CACHE BOOL "")
