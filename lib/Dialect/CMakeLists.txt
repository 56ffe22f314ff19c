epifuse_library(EpifuseDialect
  SOURCES Attributes.cpp EpifuseOps.cpp Interface.cpp KernelOps.cpp RowsOp.cpp Schedule.cpp Step.cpp
          WindowOps.cpp WinogradOp.cpp
          RecurrenceOps.cpp
          QuantizedOps.cpp
  LINK EpifuseSizes EpifuseTarget MLIRDestinationStyleOpInterface MLIRFuncDialect
       MLIRInferTypeOpInterface MLIRLinalgDialect MLIRLLVMDialect)
