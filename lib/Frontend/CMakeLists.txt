add_subdirectory(Onnx)

epifuse_tablegen(Mlir/ArithBackports.td
  ArithBackports.h.inc -gen-op-decls ArithBackports.cpp.inc -gen-op-defs)
epifuse_tablegen(Mlir/ForeignOps.td
  ForeignOps.h.inc -gen-op-decls ForeignOps.cpp.inc -gen-op-defs)

epifuse_library(EpifuseFrontend
  SOURCES ArrayBuilder.cpp Casts.cpp Functions.cpp Gelu.cpp Images.cpp Layers.cpp Operand.cpp
          Program.cpp ProgramFile.cpp QuantizeWeights.cpp Quantized.cpp RecurrenceBuilder.cpp
          TransposeArguments.cpp TransposedConvolution.cpp Trigonometry.cpp Windows.cpp
          Expression/ArrayNodes.cpp Expression/Expression.cpp Expression/Generalize.cpp
          Expression/IndexShapes.cpp Expression/Lexer.cpp Expression/NodeBuilder.cpp
          Expression/OperandNames.cpp Expression/ParseCalls.cpp Expression/ParseOperators.cpp
          Expression/Parser.cpp Expression/QuantizedNodes.cpp Expression/Shapes.cpp
          Expression/SizeFacts.cpp Expression/ViewShapes.cpp Expression/WindowNodes.cpp
          Expression/WindowShapes.cpp
          Mlir/Clamps.cpp Mlir/Decompose.cpp Mlir/Foreign.cpp Mlir/ForeignOps.cpp
          Mlir/InputDialects.cpp Mlir/LoopRoles.cpp Mlir/MathFormulas.cpp Mlir/MlirFile.cpp
          Mlir/MlirParser.cpp Mlir/MlirReader.cpp Mlir/Respell.cpp Mlir/RewriteWindows.cpp
          Mlir/Simplify.cpp Mlir/SizeLists.cpp Mlir/UnstorableTypes.cpp Mlir/WindowBody.cpp
          Onnx/ActivationOps.cpp Onnx/ArithmeticOps.cpp Onnx/Attention.cpp Onnx/BitOps.cpp
          Onnx/Blocks.cpp Onnx/Cells.cpp Onnx/ClassOps.cpp Onnx/ConvolutionOps.cpp Onnx/Einsum.cpp
          Onnx/Families.cpp Onnx/Folding.cpp Onnx/Formulas.cpp Onnx/FusedAttentionOps.cpp
          Onnx/Graph.cpp Onnx/GraphBuilder.cpp Onnx/GridOps.cpp Onnx/ImageOps.cpp Onnx/IndexOps.cpp
          Onnx/InputShapes.cpp Onnx/Inputs.cpp Onnx/IntegerForms.cpp Onnx/LocalFunctions.cpp
          Onnx/LogicOps.cpp Onnx/Loops.cpp Onnx/MachineLearningOps.cpp Onnx/Nodes.cpp
          Onnx/NormalizationOps.cpp Onnx/Ops.cpp Onnx/PoolOps.cpp Onnx/ProductOps.cpp
          Onnx/QuantizationOps.cpp Onnx/Quantize.cpp Onnx/RecurrentOps.cpp Onnx/ReductionOps.cpp
          Onnx/Resize.cpp Onnx/SequenceOps.cpp Onnx/ShapeOps.cpp Onnx/Sliding.cpp Onnx/Tensor.cpp
          Onnx/TensorBuilder.cpp Onnx/Views.cpp
  LINK EpifuseDialect EpifuseOnnxModel EpifuseSupport
       MLIRAffineDialect MLIRArithDialect MLIRBufferizationDialect
       MLIRControlFlowDialect MLIRFuncDialect MLIRIndexDialect MLIRLinalgDialect MLIRMathDialect
       MLIRMemRefDialect MLIRMLProgramDialect MLIRParser MLIRSCFDialect MLIRTensorDialect
       MLIRTensorUtils MLIRTosaDialect MLIRTransformUtils)
target_include_directories(EpifuseFrontend SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(EpifuseFrontend PRIVATE -Wno-missing-field-initializers)
