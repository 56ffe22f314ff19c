epifuse_library(EpifuseSupport
  SOURCES Array.cpp Diagnostics.cpp InputFile.cpp Messages.cpp Nesting.cpp Npy.cpp
          OutputFiles.cpp OwnOutputs.cpp Parallel.cpp Progress.cpp Safetensors.cpp Signature.cpp
          StagedFile.cpp StoredArray.cpp Text.cpp
  LINK EpifuseSizes MLIRIR)
set_source_files_properties(Parallel.cpp PROPERTIES
  COMPILE_OPTIONS -fexceptions SKIP_PRECOMPILE_HEADERS ON)
