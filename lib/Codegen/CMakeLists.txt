epifuse_library(EpifuseCodegen
  SOURCES
    Passes.cpp
    Emit/Cheapen.cpp Emit/Emit.cpp Emit/NarrowIntegers.cpp Emit/PackedFormat.cpp Emit/Registers.cpp
    Emit/Threads.cpp Emit/Vectors.cpp Emit/Views.cpp
    Product/BlockScratch.cpp Product/BlockWeights.cpp Product/Blocking.cpp Product/ChainedDots.cpp
    Product/DepthLoop.cpp Product/GroupBlocks.cpp Product/GroupLoop.cpp Product/MatrixKernel.cpp
    Product/MatrixLoop.cpp Product/MicroKernel.cpp Product/Multiplication.cpp Product/Multiplier.cpp
    Product/Packing.cpp Product/PlanCacheBlocks.cpp Product/PlanGroups.cpp Product/PlanProduct.cpp
    Product/PlanRegisterTiles.cpp Product/QuadTranspose.cpp Product/Step.cpp Product/StridedDots.cpp
    Product/Tile.cpp Product/TileBlock.cpp Product/TileDots.cpp Product/TileProduct.cpp
    Product/VectorizeConversions.cpp Product/VectorizeDots.cpp Product/VectorizePack.cpp
    Product/VectorizeTile.cpp Product/VectorizeWindows.cpp Product/ZeroPoints.cpp
    Loop/ChainsInLanes.cpp Loop/LoopAccess.cpp Loop/RowReduction.cpp Loop/Step.cpp
    Loop/Vectorize.cpp Loop/WindowLoop.cpp
    Rows/Bands.cpp Rows/Step.cpp Rows/Tile.cpp
    Quantize/Step.cpp Quantize/Vectorize.cpp
    Recurrence/Step.cpp Recurrence/Tile.cpp
    Winograd/Patches.cpp Winograd/Step.cpp Winograd/Tile.cpp Winograd/Transforms.cpp
    Lower/ConvertToLLVM.cpp Lower/ExpandHalves.cpp Lower/LowerAccesses.cpp Lower/LowerVectors.cpp
    Lower/Outline.cpp
  LINK
    EpifuseDialect EpifuseMathTransforms EpifuseSupport EpifuseTarget EpifuseWeights
    MLIRAffineToStandard MLIRArithToLLVM MLIRArithTransforms MLIRControlFlowToLLVM MLIRFuncToLLVM
    MLIRFuncTransforms MLIRLinalgDialect MLIRMathToLLVM MLIRReconcileUnrealizedCasts
    MLIRSCFToControlFlow MLIRSCFTransforms MLIRTransformUtils MLIRUBToLLVM MLIRVectorToLLVM)
