#include "Nest.h"
#include "Transforms.h"
#include "WindowLoops.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/QuantizedOps.h"
#include "epifuse/Dialect/RecurrenceOps.h"
#include "epifuse/Dialect/WinogradOp.h"
#include "epifuse/Support/Constants.h"
#include "epifuse/Transforms/SizeAnalysis.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse {

/// Unlike emitOpError, this does not print the op, which may hold megabytes.
static InFlightDiagnostic refuse(Operation *op) {
  return emitError(op->getLoc()) << "'" << op->getName() << "' ";
}

static constexpr StringLiteral kDataTypes = "f32, f16, bf16, i64, i32 and i8";

static bool isSupportedScalar(Type type) {
  return isStorableType(type) || type.isIndex() || type.isSignlessInteger(1);
}

/// i4 is included, since its uses are checked apart.
static bool isDataTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         (isStorableType(tensor.getElementType()) ||
          tensor.getElementType().isSignlessInteger(4));
}

static LogicalResult checkUsesOfI4(Operation *op) {
  auto step = dyn_cast<StepOpInterface>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (getElementTypeOrSelf(operand.get()).isInteger(4) &&
        !isa<tensor::DimOp>(op) &&
        !(step && llvm::is_contained({Role::Weights, Role::Scale},
                                     step.getRole(operand))))
      return emitError(op->getLoc())
             << "i4 is only for weights: the right matrix of a product with "
                "floats, as it is or times f32 scales, as in "
                "x @ dequant(w, scales)";
  return success();
}

static bool isLowerable(Operation *op) {
  using namespace arith;
  return isa<ConstantOp, AddFOp, SubFOp, MulFOp, DivFOp, NegFOp, CmpFOp,
             SelectOp, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp>(op) ||
         isa<AddIOp, SubIOp, MulIOp, DivSIOp, DivUIOp, RemSIOp, RemUIOp, CmpIOp,
             MaxSIOp, MaxUIOp, MinSIOp, MinUIOp, AndIOp, OrIOp, XOrIOp, ShLIOp,
             ShRSIOp, ShRUIOp>(op) ||
         isa<SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp, IndexCastOp, IndexCastUIOp,
             ExtSIOp, ExtUIOp, TruncIOp, ExtFOp, TruncFOp, BitcastOp>(op) ||
         isa<math::FmaOp, math::AbsFOp, math::CopySignOp, math::SqrtOp,
             math::RsqrtOp, math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp,
             math::RoundEvenOp, math::FloorOp, math::CeilOp, math::SinOp,
             math::CosOp, math::Log1pOp, math::ExpM1Op, math::PowFOp,
             math::FPowIOp>(op) ||
         (isScalarOp(op) && isa<EpifuseDialect>(op->getDialect()));
}

static LogicalResult checkBody(Block &body) {
  for (Operation &op : body.without_terminator()) {
    for (TypeRange types :
         {TypeRange(op.getOperandTypes()), TypeRange(op.getResultTypes())})
      for (Type type : types)
        if (!isSupportedScalar(type))
          return refuse(&op) << "computes with " << type
                             << "; accepted are i1, index, " << kDataTypes;
    if (auto truncate = dyn_cast<arith::TruncFOp>(op);
        truncate && truncate.getRoundingmode())
      return refuse(&op) << "is supported only without a rounding mode, when "
                            "it rounds to nearest even";
    bool isIndex = isa<linalg::LinalgOp>(body.getParentOp())
                       ? isa<linalg::IndexOp>(op)
                       : isa<epifuse::IndexOp>(op);
    if (!isIndex && !isLowerable(&op))
      return refuse(&op)
             << "is not supported inside a linalg op; accepted are "
                "linalg.index, arith's arithmetic, comparisons, maxima and "
                "casts, and math.fma, absf, copysign, sqrt, rsqrt, exp, expm1, "
                "log, "
                "log1p, powf, sin, cos, tanh, erf, roundeven, floor and ceil";
  }
  return success();
}

static LogicalResult checkOperandTypes(Operation *op) {
  for (Type type : op->getOperandTypes())
    if (!isDataTensor(type) && !isSupportedScalar(type))
      return refuse(op) << "needs a " << type
                        << " in memory; accepted are tensors of " << kDataTypes;
  return success();
}

static LogicalResult refuseUnknownOp(Operation *op) {
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    if (failed(checkOperandTypes(op)) ||
        failed(checkBody(*linalgOp.getBlock())))
      return failure();
    return refuse(op)
           << "has an indexing map that is not supported; each index must be a "
              "loop that the map names once, or 0 for a size of 1, and a "
              "result must name exactly the parallel loops";
  }
  return refuse(op)
         << "is not supported; accepted are linalg's products, generic, map, "
            "reduce, fill, copy, broadcast, transpose and elementwise ops, "
            "tensor.empty, dim, cast, splat, expand_shape, collapse_shape, "
            "extract_slice with constant strides above 0, concat, constants, "
            "and cf.assert on sizes";
}

static LogicalResult checkConstant(arith::ConstantOp op) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue());
      resource && isDataTensor(op.getType()) && !hasElements(resource))
    return refuse(op) << "needs the resource '"
                      << resource.getRawHandle().getKey()
                      << "', whose data is elided or of the wrong length; "
                         "export the model with its weights";
  if (isa<DenseElementsAttr, DenseResourceElementsAttr>(op.getValue())
          ? isDataTensor(op.getType())
          : isSupportedScalar(op.getType()))
    return success();
  return refuse(op) << "of type " << op.getType()
                    << " is not supported; accepted are dense tensors of "
                    << kDataTypes;
}

/// A splat that has not been folded into its users is written out in full, so a
/// line of text could otherwise ask for terabytes.
static LogicalResult checkSplats(func::FuncOp function) {
  constexpr uint64_t kMostBytes = uint64_t{1} << 31;
  uint64_t total = 0;
  for (auto constant : function.getOps<arith::ConstantOp>())
    if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
        splat && !constant->use_empty())
      total = llvm::SaturatingAdd(total, storedBytesOf(splat.getType()));
  if (total <= kMostBytes)
    return success();
  return emitError(function.getLoc())
         << "the splat constants have " << total
         << " bytes when they are written out, and the limit is " << kMostBytes
         << "; make them arguments, or use linalg.fill";
}

/// Checks the scalar code of a step, or that of each step in its band.
static LogicalResult checkStep(Operation *step) {
  Block &body = step->getRegion(0).front();
  if (!isa<RowsOp, RecurrenceOp, WinogradOp>(step))
    return checkBody(body);
  for (Operation &part : body) {
    if (isa<ColumnsOp>(part))
      continue;
    if (!isa<MatmulOp, QuantizeOp, linalg::GenericOp>(part))
      return refuse(&part)
             << "is not supported in a band; accepted are "
                "epifuse.matmul, epifuse.quantize and linalg.generic";
    if (failed(checkStep(&part)))
      return failure();
  }
  return success();
}

static LogicalResult checkOp(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return checkConstant(constant);
  if (auto windows = dyn_cast<WindowsOp>(op))
    return success(succeeded(checkOperandTypes(op)) &&
                   succeeded(checkReaders(windows)));
  if (asStep(op))
    return success(succeeded(checkStep(op)) &&
                   succeeded(checkOperandTypes(op)));
  if (!isa<func::ReturnOp>(op) &&
      llvm::any_of(op->getOperands(), [](Value operand) {
        return isa<BlockArgument>(operand) &&
               !isa<ShapedType>(operand.getType());
      }))
    return refuse(op) << "uses a scalar argument; outside linalg ops, only "
                         "sizes may be computed and asserted";
  if (isAlias(op) || isa<tensor::ConcatOp>(op))
    return checkOperandTypes(op);
  if (isa<tensor::EmptyOp, tensor::DimOp, affine::AffineApplyOp, cf::AssertOp,
          func::ReturnOp>(op))
    return success();
  auto isInteger = [](Type type) { return type.isIntOrIndex(); };
  if (isScalarOp(op) && isa<arith::ArithDialect>(op->getDialect()) &&
      isInteger(op->getResult(0).getType()) &&
      llvm::all_of(op->getOperandTypes(), isInteger))
    return success();
  if (isScalarOp(op) || isa<tensor::ExtractOp>(op))
    return refuse(op) << "is not supported here; outside linalg ops, only "
                         "sizes may be computed and asserted, and only a "
                         "tensor of one element may be extracted from";
  return refuseUnknownOp(op);
}

static LogicalResult checkMemrefs(func::FuncOp function) {
  Operation *op = findUnconvertibleMemrefUse(function);
  if (!op)
    return success();
  if (op == function)
    return emitError(op->getLoc())
           << "a memref argument must be ranked, with a last stride of 1";
  return refuse(op) << "is not supported on this memref; accepted are linalg "
                       "ops and memref.alloc, dealloc, dim, cast, copy, "
                       "expand_shape and collapse_shape, and constants that "
                       "are only read";
}

static LogicalResult checkSignature(func::FuncOp function) {
  Location loc = function.getLoc();
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (!isDataTensor(type) && !isStorableType(type))
      return emitError(loc)
             << describeArgument(function, number) << " has the type " << type
             << "; accepted are scalars, ranked tensors and memrefs of "
             << kDataTypes;
  if (function.getNumResults() == 0)
    return emitError(loc) << "the function computes nothing; it must return a "
                             "tensor or write to a memref argument";
  for (Type type : function.getResultTypes())
    if (!isDataTensor(type))
      return emitError(loc)
             << "a result has the type " << type
             << "; accepted are ranked tensors of " << kDataTypes;
  return success();
}

/// Finds what kept the sizes from being inferred.
static LogicalResult explainMissingSizes(func::FuncOp function) {
  SizeAnalysis sizes(function);
  const std::optional<SizeAnalysis::Problem> &problem = sizes.getProblem();
  if (!problem)
    return emitError(function.getLoc())
           << "the function's sizes are not inferred; it must have no callers, "
              "and each size must follow from those of the arguments";
  if (problem->kind == SizeAnalysis::Problem::UnknownOp)
    return refuseUnknownOp(problem->op);
  return emitError(problem->op->getLoc(), problem->message);
}

LogicalResult checkSupported(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc())
           << "the function must have a body of one block, without branches";
  if (failed(checkMemrefs(function)) || failed(checkSignature(function)))
    return failure();
  if (!function->hasAttr(kSizesAttr))
    return explainMissingSizes(function);
  for (Operation &op : function.front())
    if (failed(checkUsesOfI4(&op)) || failed(checkOp(&op)))
      return failure();
  return checkSplats(function);
}

} // namespace epifuse
