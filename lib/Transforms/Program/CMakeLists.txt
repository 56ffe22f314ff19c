epifuse_library(EpifuseProgramTransforms
  SOURCES ArrayChecks.cpp Bufferize.cpp CFunction.cpp CInterface.cpp DistinctSteps.cpp
          MarkSteps.cpp MemoryPlan.cpp OutlineSteps.cpp Passes.cpp
          PlanMemory.cpp RunTimeSizes.cpp TakeWeightFile.cpp Workspace.cpp
  LINK EpifuseCodegen EpifuseTensorTransforms EpifuseWeights)
