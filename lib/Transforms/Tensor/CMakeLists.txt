epifuse_library(EpifuseTensorTransforms
  SOURCES BandImages.cpp GroupedProducts.cpp
          BodyBuilder.cpp CheckSupported.cpp ConvertMemrefs.cpp Factor.cpp FoldReshapes.cpp
          Fuse.cpp Clusters.cpp InferSizes.cpp Nest.cpp Normalize.cpp Passes.cpp Product.cpp
          FormRows.cpp HiddenKeys.cpp Lookups.cpp Placement.cpp RowsChain.cpp SizeAnalysis.cpp SizeEquations.cpp
          WindowLoops.cpp
          ChooseLayouts.cpp FormWinograd.cpp Layout.cpp
  LINK EpifuseDialect EpifuseMathTransforms MLIRBufferizationDialect MLIRControlFlowDialect
       MLIRLinalgDialect MLIRMathDialect MLIRPass MLIRSCFDialect MLIRTensorUtils)
# `Extent{1}` is the static size 1.
target_compile_options(EpifuseTensorTransforms PRIVATE -Wno-missing-field-initializers)
