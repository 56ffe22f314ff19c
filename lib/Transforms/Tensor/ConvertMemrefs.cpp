#include "Transforms.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/RecurrenceOps.h"
#include "epifuse/Dialect/WinogradOp.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;

namespace epifuse {

static bool isMemref(Type type) { return isa<BaseMemRefType>(type); }

static bool touchesMemref(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isMemref) ||
         llvm::any_of(op->getResultTypes(), isMemref);
}

static bool hasTensorForm(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref ? memref.isLastDimUnitStride() : !isMemref(type);
}

static Type toTensorType(Type type) {
  return isMemref(type) ? memref::getTensorTypeFromMemRefType(type) : type;
}

/// An op whose result is all of its operand's buffer.
static bool isAlias(Operation *op) {
  return isa_and_present<memref::CastOp, memref::ExpandShapeOp,
                         memref::CollapseShapeOp>(op);
}

static Value findBuffer(Value memref) {
  while (isAlias(memref.getDefiningOp()))
    memref = memref.getDefiningOp()->getOperand(0);
  return memref;
}

static ElementsAttr findConstant(memref::GetGlobalOp op) {
  auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
      op, op.getNameAttr());
  return global && global.getConstant() && global.getInitialValue()
             ? dyn_cast<ElementsAttr>(*global.getInitialValue())
             : nullptr;
}

static bool isWritable(Value memref) {
  Operation *source = findBuffer(memref).getDefiningOp();
  return !source || isa<memref::AllocOp, memref::AllocaOp>(source);
}

static bool isConvertible(Operation *op) {
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedMemRefType>))
    return false;
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op))
    return linalgOp.hasPureBufferSemantics() &&
           llvm::all_of(linalgOp.getDpsInits(), isWritable);
  if (auto copy = dyn_cast<memref::CopyOp>(op))
    return isWritable(copy.getTarget());
  if (auto global = dyn_cast<memref::GetGlobalOp>(op))
    return static_cast<bool>(findConstant(global));
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return load.getIndices().empty();
  return isAlias(op) ||
         isa<memref::AllocOp, memref::AllocaOp, memref::DeallocOp,
             memref::DimOp, bufferization::ToBufferOp,
             bufferization::ToTensorOp, func::ReturnOp>(op);
}

Operation *findUnconvertibleMemrefUse(func::FuncOp function) {
  Operation *found = nullptr;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    // The memrefs in their regions are parts of tensors.
    if (isa<RowsOp, RecurrenceOp, WinogradOp>(op) && !touchesMemref(op))
      return WalkResult::skip();
    if (!touchesMemref(op) ||
        (op->getParentOp() == function && isConvertible(op)))
      return WalkResult::advance();
    found = op;
    return WalkResult::interrupt();
  });
  if (!found && !llvm::all_of(function.getArgumentTypes(), hasTensorForm))
    return function;
  return found;
}

namespace {

/// Follows the contents of each buffer through a block.
class Contents {
public:
  explicit Contents(MLIRContext *context) : builder(context) {}

  void initialize(Value buffer, Value tensor) { tensors[buffer] = tensor; }
  bool isWritten(Value buffer) const { return written.contains(buffer); }
  /// Creates the tensor form of `op` before it.
  void convert(Operation *op);
  Value read(Value value);

private:
  void write(Value memref, Value tensor);
  Value reshape(Value tensor, Operation *alias, bool backwards);

  OpBuilder builder;
  DenseMap<Value, Value> tensors;
  DenseSet<Value> written;
};

} // namespace

/// Does to `tensor` what `alias` does to a memref, or the opposite.
Value Contents::reshape(Value tensor, Operation *alias, bool backwards) {
  Location loc = alias->getLoc();
  Value source = alias->getOperand(0);
  Type type =
      toTensorType((backwards ? source : alias->getResult(0)).getType());
  if (auto expand = dyn_cast<memref::ExpandShapeOp>(alias)) {
    if (backwards)
      return tensor::CollapseShapeOp::create(builder, loc, type, tensor,
                                             expand.getReassociationIndices());
    return tensor::ExpandShapeOp::create(
        builder, loc, type, tensor, expand.getReassociationIndices(),
        getMixedValues(expand.getStaticOutputShape(), expand.getOutputShape(),
                       builder));
  }
  if (auto collapse = dyn_cast<memref::CollapseShapeOp>(alias)) {
    if (backwards)
      return tensor::ExpandShapeOp::create(
          builder, loc, type, tensor, collapse.getReassociationIndices(),
          tensor::getMixedSizes(builder, loc, read(source)));
    return tensor::CollapseShapeOp::create(builder, loc, type, tensor,
                                           collapse.getReassociationIndices());
  }
  return tensor::CastOp::create(builder, loc, type, tensor);
}

Value Contents::read(Value value) {
  if (!isMemref(value.getType()))
    return value;
  SmallVector<Operation *> aliases;
  for (; isAlias(value.getDefiningOp()); value = aliases.back()->getOperand(0))
    aliases.push_back(value.getDefiningOp());
  Value tensor = tensors.at(value);
  for (Operation *alias : llvm::reverse(aliases))
    tensor = reshape(tensor, alias, /*backwards=*/false);
  return tensor;
}

void Contents::write(Value memref, Value tensor) {
  while (isAlias(memref.getDefiningOp())) {
    tensor = reshape(tensor, memref.getDefiningOp(), /*backwards=*/true);
    memref = memref.getDefiningOp()->getOperand(0);
  }
  tensors[memref] = tensor;
  written.insert(memref);
}

void Contents::convert(Operation *op) {
  builder.setInsertionPoint(op);
  Location loc = op->getLoc();
  auto readAll = [&] {
    return llvm::map_to_vector(op->getOperands(),
                               [&](Value operand) { return read(operand); });
  };
  if (auto linalgOp = dyn_cast<linalg::LinalgOp>(op)) {
    SmallVector<Value> operands = readAll();
    ValueRange inits = ArrayRef(operands).take_back(linalgOp.getNumDpsInits());
    Operation *converted = clone(builder, op, inits.getTypes(), operands);
    for (auto [memref, tensor] :
         llvm::zip(linalgOp.getDpsInits(), converted->getResults()))
      write(memref, tensor);
  } else if (auto copy = dyn_cast<memref::CopyOp>(op)) {
    SmallVector<Value> operands = readAll();
    write(copy.getTarget(),
          linalg::CopyOp::create(builder, loc, operands[0], operands[1])
              .getResult(0));
  } else if (isa<memref::AllocOp, memref::AllocaOp>(op)) {
    auto type = cast<MemRefType>(op->getResult(0).getType());
    initialize(op->getResult(0),
               tensor::EmptyOp::create(
                   builder, loc, toTensorType(type),
                   op->getOperands().take_front(type.getNumDynamicDims())));
  } else if (auto global = dyn_cast<memref::GetGlobalOp>(op)) {
    initialize(global,
               arith::ConstantOp::create(builder, loc, findConstant(global)));
  } else if (isa<bufferization::ToBufferOp>(op)) {
    initialize(op->getResult(0), op->getOperand(0));
  } else if (isa<bufferization::ToTensorOp>(op)) {
    op->replaceAllUsesWith(readAll());
  } else if (auto dim = dyn_cast<memref::DimOp>(op)) {
    op->replaceAllUsesWith(tensor::DimOp::create(
        builder, loc, read(dim.getSource()), dim.getIndex()));
  } else if (auto load = dyn_cast<memref::LoadOp>(op)) {
    op->replaceAllUsesWith(tensor::ExtractOp::create(
        builder, loc, read(load.getMemref()), ValueRange()));
  } else if (isa<func::ReturnOp>(op)) {
    op->setOperands(readAll());
  }
}

void convertMemrefs(func::FuncOp function) {
  Block &block = function.front();
  SmallVector<Operation *> ops =
      llvm::filter_to_vector(llvm::make_pointer_range(block), touchesMemref);
  if ((ops.empty() && llvm::none_of(function.getArgumentTypes(), isMemref)) ||
      findUnconvertibleMemrefUse(function))
    return;

  // The tensor arguments stand behind the old ones until those are unused.
  Contents contents(function.getContext());
  auto arguments = llvm::to_vector(block.getArguments());
  for (BlockArgument argument : arguments) {
    Value tensor =
        block.addArgument(toTensorType(argument.getType()), argument.getLoc());
    if (isMemref(argument.getType()))
      contents.initialize(argument, tensor);
    else
      argument.replaceAllUsesWith(tensor);
  }
  for (Operation *op : ops)
    contents.convert(op);

  Builder builder(function);
  Operation *exit = &block.back();
  SmallVector<DictionaryAttr> resultAttrs;
  function.getAllResultAttrs(resultAttrs);
  for (auto [number, argument] : llvm::enumerate(arguments)) {
    // Dropping an argument later must not rename those behind it.
    if (!function.getArgAttr(number, kNameAttr))
      function.setArgAttr(number, kNameAttr,
                          builder.getStringAttr("arg" + Twine(number)));
    if (!contents.isWritten(argument))
      continue;
    function.setArgAttr(number, kUpdatedAsAttr,
                        builder.getI64IntegerAttr(exit->getNumOperands()));
    exit->insertOperands(exit->getNumOperands(), contents.read(argument));
    NamedAttrList attributes;
    for (StringRef name : {kNameAttr, kUnsignedAttr})
      if (Attribute value = function.getArgAttr(number, name))
        attributes.set(name, value);
    resultAttrs.push_back(attributes.getDictionary(function.getContext()));
  }

  for (Operation *op : llvm::reverse(ops))
    if (op != exit)
      op->erase();
  block.eraseArguments(0, arguments.size());
  function.setType(builder.getFunctionType(block.getArgumentTypes(),
                                           exit->getOperandTypes()));
  function.setAllResultAttrs(resultAttrs);
}

} // namespace epifuse
