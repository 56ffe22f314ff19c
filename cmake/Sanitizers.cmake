# The builds of CMakePresets.json. Debian's LLVM and MLIR stay uninstrumented.

set(EPIFUSE_SANITIZER "" CACHE STRING "'address' for ASan and UBSan, or 'thread' for TSan")
set(EPIFUSE_PLAIN_BUILD "" CACHE PATH "The folder of a build without sanitizers")

if(EPIFUSE_SANITIZER STREQUAL "address")
  set(sanitizer_flag -fsanitize=address,undefined)
  add_compile_options(-fno-sanitize-recover=all
    -fsanitize-ignorelist=${PROJECT_SOURCE_DIR}/test/sanitizers/ignorelist.txt)
  # The allocators in LLVM's headers would poison a slab that their uninstrumented copies in LLVM's
  # libraries then hand out.
  add_compile_definitions(_GLIBCXX_ASSERTIONS
    __asan_poison_memory_region=__asan_unpoison_memory_region)
elseif(EPIFUSE_SANITIZER STREQUAL "thread")
  set(sanitizer_flag -fsanitize=thread)
elseif(EPIFUSE_SANITIZER)
  message(FATAL_ERROR "EPIFUSE_SANITIZER is 'address' or 'thread', not '${EPIFUSE_SANITIZER}'")
endif()

if(EPIFUSE_SANITIZER)
  add_compile_options(${sanitizer_flag} -fno-omit-frame-pointer -gline-tables-only)
  add_link_options(${sanitizer_flag})
else()
  # A sanitizer's own functions are in the program that loads a shared library.
  set(no_undefined_symbols LINKER:--no-undefined)
endif()

# The parsers tell libFuzzer which branches an input takes. -fsanitize=fuzzer-no-link would do the
# same, but needs a precompiled header of its own.
function(epifuse_trace_coverage target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  if(EPIFUSE_SANITIZER STREQUAL "address" AND
     folder MATCHES "^(lib/Support|lib/Frontend|lib/Target|test/fuzz)")
    target_compile_options(${target} PRIVATE
      -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)
  endif()
endfunction()

# The compiler runs under one lock, so a build for TSan takes it from the plain build. Sets `result`
# to the archive that stands in for the library `name`, or to nothing.
function(epifuse_find_plain_archive name result)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(${result} "" PARENT_SCOPE)
  if(EPIFUSE_SANITIZER STREQUAL "thread" AND NOT folder STREQUAL "lib/Runtime")
    set(${result} ${EPIFUSE_PLAIN_BUILD}/${folder}/lib${name}.a PARENT_SCOPE)
  endif()
endfunction()
