# Every build compiles these, so that they keep up with the code. That for ASan also links them.
epifuse_library(EpifuseFuzzTargets
  SOURCES Main.cpp Mutators.cpp PackedHeader.cpp Parsers.cpp WeightFile.cpp
  LINK EpifuseRuntime)
if(NOT EPIFUSE_SANITIZER STREQUAL "address")
  return()
endif()

epifuse_program(epifuse-fuzz SOURCES ${PROJECT_SOURCE_DIR}/cmake/Precompiled.cpp
  LINK EpifuseFuzzTargets)
target_link_options(epifuse-fuzz PRIVATE -fsanitize=fuzzer)

set(EPIFUSE_FUZZ_SECONDS 90 CACHE STRING "How long each fuzzer runs")
set(folder ${PROJECT_BINARY_DIR}/fuzz)
add_test(NAME fuzz-seeds
  COMMAND ${EPIFUSE_PLAIN_BUILD}/venv/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/seeds.py ${folder})
set_tests_properties(fuzz-seeds PROPERTIES FIXTURES_SETUP seeds)
# Leaks are looked for at the exit. A context grows with most inputs, and a search after each of
# those would take nearly all of the time.
foreach(name expression operand npy safetensors onnx mlir target own-output packed-header
             weight-file)
  add_test(NAME fuzz-${name} WORKING_DIRECTORY ${folder}
    COMMAND epifuse-fuzz --${name} ${name} -dict=${name}.dict -artifact_prefix=${name}-
            -max_total_time=${EPIFUSE_FUZZ_SECONDS} -timeout=60 -close_fd_mask=2
            -print_final_stats=1 -detect_leaks=0)
  set_tests_properties(fuzz-${name} PROPERTIES FIXTURES_REQUIRED seeds)
endforeach()
# A crash of MLIR's own parser is caught and reported, and what it had allocated is lost.
set_tests_properties(fuzz-mlir PROPERTIES
  ENVIRONMENT_MODIFICATION "ASAN_OPTIONS=string_append::detect_leaks=0:allow_user_segv_handler=1")
