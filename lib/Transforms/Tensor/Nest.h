// A nest is a linalg.generic in the one form that these transforms work on.
// Its loops are its results' dimensions in order, and then its reductions. Its
// body is scalar code that captures nothing. Without reductions it is called
// elementwise, and has one result whose `outs` it does not read.
//
// Upstream's canonicalizer is never run on nests: it would evaluate math ops
// with the host's libm, and would change ops that are not ours.

#ifndef EPIFUSE_LIB_TRANSFORMS_TENSOR_NEST_H
#define EPIFUSE_LIB_TRANSFORMS_TENSOR_NEST_H

#include "epifuse/Dialect/Loops.h"
#include "epifuse/Dialect/Step.h"
#include "epifuse/Transforms/Aliases.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace epifuse {

/// An arith, math or epifuse op on scalars.
bool isScalarOp(mlir::Operation *op);
/// The same op applied to whole tensors.
bool isMappedScalarOp(mlir::Operation *op);
/// A linalg op that can be rewritten as nests.
bool isKnownLinalgOp(mlir::Operation *op);
/// An op without side effects that these transforms may move, merge or erase.
bool isKnownOp(mlir::Operation *op);

/// These give null for null, and for an op of another kind.
mlir::linalg::GenericOp asNest(mlir::Operation *op);
mlir::linalg::GenericOp asElementwise(mlir::Operation *op);
/// A step that is in the form that fusion leaves: a nest, or an op of ours.
StepOpInterface asStep(mlir::Operation *op);
/// A view only moves its one input: a copy, transpose, broadcast or fill.
mlir::linalg::GenericOp asView(mlir::Operation *op);
/// A nest whose step is `acc = fma(x, y, acc)`, or `acc += x * y` in integers.
mlir::linalg::GenericOp asContraction(mlir::Operation *op);
/// The op of such a step whose first operands are x and y, or null.
mlir::Operation *findMultiplication(mlir::linalg::GenericOp op);

/// Empty for a scalar.
llvm::ArrayRef<int64_t> staticShapeOf(mlir::Value value);
/// Whether kernels can load and store elements of this type.
bool isStorableType(mlir::Type type);
bool isStorable(mlir::Value value);
/// Masks and positions are computed again wherever they are used.
bool isWorthStoring(mlir::Value value);
/// Whether `nest`, with what it computes again, loads any i64 or converts a
/// number to one. Some targets have no vectors for that, which only a plain
/// loop can do without.
bool needsWideIntegers(mlir::linalg::GenericOp nest);
/// Where to cut long chains of elementwise nests, so that no body reads more
/// arrays than the stack has room to spill.
llvm::DenseSet<mlir::Operation *> findCrowdedNests(mlir::Block &block);
bool readsOperand(mlir::linalg::LinalgOp op, mlir::OpOperand &operand);
/// The indexing maps that the operands of a mapped scalar op imply.
llvm::SmallVector<mlir::AffineMap> getIdentityMaps(mlir::Operation *op);
/// An operand that `loop` runs over, with the dimension; static if any is.
std::pair<mlir::Value, unsigned> findExtent(mlir::linalg::LinalgOp op,
                                            unsigned loop);
/// The map from the loops of `op` to the element that `extract` in its body
/// reads, or null if it is no projected permutation of whole dimensions.
mlir::AffineMap getExtractMap(mlir::tensor::ExtractOp extract);
/// The map from the positions in `from` to the same elements in `to`, which
/// differs from it only by sizes of 1.
mlir::AffineMap alignShapes(llvm::ArrayRef<int64_t> from,
                            llvm::ArrayRef<int64_t> to,
                            mlir::MLIRContext *context);

/// A size of `tensor`, without a use of any op's result where that is possible.
mlir::OpFoldResult createSize(mlir::OpBuilder &builder, mlir::Location loc,
                              mlir::Value tensor, unsigned dim);
mlir::Value createEmptyLike(mlir::OpBuilder &builder, mlir::Location loc,
                            mlir::Value tensor);
/// The one value that all elements of `tensor` have, or null.
mlir::TypedAttr matchUniform(mlir::Value tensor);
/// A nest with no body yet. `inputMaps` has one map for each input.
mlir::linalg::GenericOp createNest(mlir::OpBuilder &builder, mlir::Location loc,
                                   unsigned numLoops, mlir::ValueRange inputs,
                                   llvm::ArrayRef<mlir::AffineMap> inputMaps,
                                   mlir::ValueRange inits);
/// The same to take the place of `old`, with the schedule that a user gave it.
mlir::linalg::GenericOp rebuildNest(mlir::OpBuilder &builder,
                                    mlir::Operation *old, unsigned numLoops,
                                    mlir::ValueRange inputs,
                                    llvm::ArrayRef<mlir::AffineMap> inputMaps,
                                    mlir::ValueRange inits);
/// A view of `source` in the shape of `empty`. Unless `source` is a scalar, the
/// shapes may differ only by 1s.
mlir::linalg::GenericOp createCopy(mlir::OpBuilder &builder, mlir::Location loc,
                                   mlir::Value source, mlir::Value empty);
/// A nest that applies `body` to each element of a tensor, or to a scalar.
mlir::Value createMapping(
    mlir::ImplicitLocOpBuilder &builder, mlir::Value source,
    llvm::function_ref<mlir::Value(mlir::ImplicitLocOpBuilder &, mlir::Value)>
        body);

/// A tensor.empty stands for a buffer, so each step's `outs` gets its own.
void separateEmpties(mlir::Block &block);
void eraseUnusedOps(mlir::Block &block);
/// Merges known ops that are equal, and erases those that are unused.
void cleanUp(mlir::Block &block,
             llvm::function_ref<bool(mlir::Operation *)> mayMerge = nullptr);

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_TENSOR_NEST_H
