epifuse_library(EpifuseReports
  SOURCES Assembly.cpp Describe.cpp Explain.cpp Header.cpp KernelName.cpp StepLines.cpp
  LINK EpifuseSupport EpifuseTarget)

epifuse_library(EpifusePipeline
  SOURCES Pipeline.cpp
  LINK EpifuseCodegen EpifuseFrontend EpifuseMathTransforms EpifuseProgramTransforms
       EpifuseTensorTransforms)

epifuse_library(EpifuseDriver
  SOURCES CallGroups.cpp Compiler.cpp GivenSizes.cpp MachineCode.cpp NodeNames.cpp StepReports.cpp
  LINK EpifusePipeline MLIRBuiltinToLLVMIRTranslation MLIRLLVMToLLVMIRTranslation)
