add_subdirectory(Harness)

epifuse_library(EpifuseRuntime
  SOURCES Bench.cpp Binding.cpp EmulatedCpu.cpp HostKernel.cpp
          JobBuilder.cpp Linker.cpp LoadedObjects.cpp Machine.cpp PeakLoop.cpp
          ScratchFolder.cpp ShimBuilder.cpp ThreadPool.cpp
  LINK EpifuseDriver EpifuseReports lldCommon lldELF)
# A pool that runs out of memory as it starts must join the threads that it has.
set_source_files_properties(ThreadPool.cpp PROPERTIES
  COMPILE_OPTIONS -fexceptions SKIP_PRECOMPILE_HEADERS ON)

add_dependencies(EpifuseRuntime epifuse-harness)
set_source_files_properties(JobBuilder.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/Harness
  OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/Harness/Harness.a)
