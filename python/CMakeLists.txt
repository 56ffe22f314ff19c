find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# A call from Python is a microsecond of this code, unlike the compiler's.
add_compile_options(-O2)
# nanobind uses the stable ABI from Python 3.12 on, where pyproject.toml asks for it.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/Arguments.cpp native/Module.cpp)
target_compile_options(_native PRIVATE -Wall)
target_link_libraries(_native PRIVATE epifuse-library)
target_link_options(_native PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL,--gc-sections)

if(SKBUILD)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS _native DESTINATION epifuse COMPONENT wheel)
  # A wheel cannot hold symbolic links.
  install(PROGRAMS $<TARGET_FILE:epifuse-library> DESTINATION epifuse COMPONENT wheel)

  # `make wheel` makes the one wheel that is handed on, and that must have every notice.
  include(${PROJECT_SOURCE_DIR}/cmake/Notices.cmake)
  set(notices ${SKBUILD_METADATA_DIR}/licenses/third-party COMPONENT wheel)
  if(NOT EPIFUSE_LIBRARY)
    list(APPEND notices OPTIONAL)
  endif()
  epifuse_install_notices(${notices})
  epifuse_install_module_notices(${notices})
else()
  # In place, where an editable installation and the tests import it.
  set_target_properties(_native PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/epifuse)
endif()
