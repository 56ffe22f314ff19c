epifuse_library(EpifuseReference
  SOURCES Reference.cpp ReferenceChecks.cpp ReferenceEntry.cpp ReferenceGroups.cpp ReferenceMeaning.cpp
          ReferenceWindows.cpp
          ReferenceRecurrence.cpp
  LINK EpifuseFrontend EpifuseMathTransforms EpifuseSupport EpifuseTarget
       MLIRAffineToStandard MLIRArithToLLVM MLIRArithTransforms MLIRBufferizationPipelines MLIRBufferizationToMemRef
       MLIRBuiltinToLLVMIRTranslation MLIRControlFlowToLLVM MLIRFuncToLLVM MLIRIndexToLLVM
       MLIRLinalgTransforms MLIRLLVMToLLVMIRTranslation MLIRMathToLLVM MLIRMemRefToLLVM
       MLIRReconcileUnrealizedCasts MLIRSCFToControlFlow MLIRTensorInferTypeOpInterfaceImpl
       MLIRUBToLLVM)

epifuse_library(EpifuseVerify
  SOURCES CaseSizes.cpp CaseValues.cpp CaseWriter.cpp OperandUses.cpp TimingData.cpp Verify.cpp
  LINK EpifuseReference EpifuseRuntime)
