add_custom_command(OUTPUT Options.inc
  COMMAND llvm-tblgen -gen-opt-parser-defs -I ${LLVM_INCLUDE_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Options.td -o Options.inc
  DEPENDS Options.td)
add_custom_target(epifuse-options DEPENDS Options.inc)

epifuse_library(EpifuseCommand
  SOURCES Accelerate.cpp Bench.cpp CommandLine.cpp Commands.cpp Entry.cpp Reports.cpp
  LINK EpifuseAccelerate EpifuseRuntime EpifuseVerify)
add_dependencies(EpifuseCommand epifuse-options)
target_include_directories(EpifuseCommand SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(CommandLine.cpp PROPERTIES
  COMPILE_DEFINITIONS EPIFUSE_VERSION="${PROJECT_VERSION}")

epifuse_program(epifuse SOURCES Main.cpp LINK EpifuseCommand)
