# The plug-in and llama.cpp's own tools, for any target. It needs neither LLVM nor this project's
# libraries, only the program that generates the kernels. `make ggml` configures it.
cmake_minimum_required(VERSION 3.25)
project(ggml-epifuse LANGUAGES C CXX)

set(LLAMA_CPP "" CACHE PATH "The source tree of llama.cpp")
set(EPIFUSE_GGML_KERNELS "" CACHE FILEPATH "The program epifuse-ggml-kernels")
if(NOT EXISTS "${LLAMA_CPP}/ggml/src/ggml-backend-impl.h")
  message(FATAL_ERROR "LLAMA_CPP must be a source tree of llama.cpp, and '${LLAMA_CPP}' has no "
    "ggml/src/ggml-backend-impl.h")
endif()

# A tree without a repository of its own must not take its commit from one around it.
get_filename_component(around "${LLAMA_CPP}" DIRECTORY)
set(ENV{GIT_CEILING_DIRECTORIES} "${around}")

# As when llama.cpp is built alone, less what would download something.
foreach(part COMMON TOOLS TESTS)
  option(LLAMA_BUILD_${part} "" ON)
endforeach()
foreach(client OPENSSL CURL)
  option(LLAMA_${client} "" OFF)
endforeach()
# Most tools look at GGML_BACKEND_PATH only if no back end is linked in. On x86, ggml then refuses
# GGML_NATIVE, which comes down to one flag.
option(GGML_BACKEND_DL "" ON)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  foreach(choice NATIVE SSE42 AVX AVX2 BMI2 F16C FMA)
    option(GGML_${choice} "" OFF)
  endforeach()
endif()
# The tools find their libraries beside them, wherever bin/ is copied.
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_subdirectory("${LLAMA_CPP}" llama.cpp EXCLUDE_FROM_ALL)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND TARGET ggml-cpu)
  target_compile_options(ggml-cpu PRIVATE -march=native)
endif()
get_directory_property(version DIRECTORY "${LLAMA_CPP}/ggml" DEFINITION GGML_INSTALL_VERSION)
get_directory_property(commit DIRECTORY "${LLAMA_CPP}/ggml" DEFINITION GGML_BUILD_COMMIT)

set(kernels ${PROJECT_BINARY_DIR}/kernels)
file(MAKE_DIRECTORY ${kernels})
add_custom_command(OUTPUT ${kernels}/kernels.cpp ${kernels}/kernels.o
  COMMAND ${EPIFUSE_GGML_KERNELS} ${CMAKE_SYSTEM_PROCESSOR} ${kernels}
  DEPENDS ${EPIFUSE_GGML_KERNELS}
  COMMENT "Generating the kernels for ${CMAKE_SYSTEM_PROCESSOR}"
  VERBATIM)

# It links no ggml, but takes the functions of the program that loads it. So a program with another
# ggml gets a message, and not two copies.
add_library(ggml-epifuse MODULE
  Backend.cpp Buffer.cpp Claims.cpp CpuBackend.cpp FilePages.cpp Fusion.cpp Kernels.cpp
  PackedMatrix.cpp PlaneLayout.cpp Registry.cpp StepRunner.cpp Team.cpp Version.cpp
  ${kernels}/kernels.cpp ${kernels}/kernels.o)
target_compile_features(ggml-epifuse PRIVATE cxx_std_20)
target_compile_options(ggml-epifuse PRIVATE -Wall -Wextra)
target_compile_definitions(ggml-epifuse PRIVATE
  EPIFUSE_GGML_VERSION="${version}" EPIFUSE_GGML_COMMIT="${commit}")
target_include_directories(ggml-epifuse PRIVATE ..)
target_include_directories(ggml-epifuse SYSTEM PRIVATE
  "${LLAMA_CPP}/ggml/include" "${LLAMA_CPP}/ggml/src")
# CpuBackend.cpp leaves a pointer to this library in ggml, so it is never unloaded.
target_link_options(ggml-epifuse PRIVATE
  LINKER:-z,nodelete,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)

set(tools llama-bench llama-perplexity llama-quantize llama-completion)
add_custom_target(tools)
add_dependencies(tools test-backend-ops)
foreach(tool IN LISTS tools)
  if(TARGET ${tool})
    add_dependencies(tools ${tool})
  endif()
endforeach()
