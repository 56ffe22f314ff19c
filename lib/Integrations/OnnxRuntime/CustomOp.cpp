#include "CustomOp.h"

#include "Broadcasts.h"
#include "Library/Ops.h"
#include "epifuse/Codegen/Emit/PackedFormat.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Dialect/Step.h"
#include "epifuse/Driver/Pipeline.h"
#include "epifuse/Driver/StepLines.h"
#include "epifuse/Support/Diagnostics.h"
#include "epifuse/Support/Error.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::Error;
using llvm::Expected;
using onnx::TensorProto;

namespace epifuse::accel {

/// A smaller constant is not worth an input of the op.
constexpr int64_t kLeastMatrixElements = 16;
/// The compiler makes more of a constant than of an operand, so one that is not
/// packed is only an operand if a second copy would matter.
constexpr int64_t kLeastTableElements = 1 << 14;

static bool staysInModel(const TensorProto &tensor) {
  return countElements(tensor) >=
         (tensor.dims_size() > 1 ? kLeastMatrixElements : kLeastTableElements);
}

/// Nothing unless a kernel lays it out as ONNX Runtime does.
static std::optional<ElementType> storedTypeOf(int32_t dataType) {
  if (dataType == TensorProto::BOOL)
    return ElementType::U8;
  std::optional<ElementType> type = elementTypeOfOnnx(dataType);
  return type == ElementType::I4 ? std::nullopt : type;
}

/// Makes an input of each use of weights, unless the importer needs their data.
static void offerWeights(SubModel &sub) {
  for (const Node *node : sub.nodes) {
    llvm::StringSet<> seen;
    for (const std::string &name : node->input())
      if (const TensorProto *tensor = sub.graph.constant(name);
          tensor && tensor->dims_size() > 1 && staysInModel(*tensor) &&
          storedTypeOf(tensor->data_type()) && seen.insert(name).second)
        sub.inputs.push_back({name, typeOf(*tensor), node, /*isPacked=*/true});
  }
  while (const Node *refused = sub.firstRefused(sub.trace())) {
    Nodes sources = sub.graph.coneOf(readsOf(*refused), [&](const Node *node) {
      return !node->output().empty() && sub.graph.isFolded(node->output(0));
    });
    sources.push_back(refused);
    if (!std::erase_if(sub.inputs, [&](const Input &input) {
          return llvm::is_contained(sources, input.reader);
        })) {
      std::erase_if(sub.inputs,
                    [](const Input &input) { return input.reader; });
      return;
    }
  }
}

/// Whether a step reads the argument where it lies, as a table of embeddings
/// is read. Otherwise the compiler would rearrange it in each call.
static bool isReadInPlace(mlir::Value array) {
  return llvm::all_of(array.getUses(), [](mlir::OpOperand &use) {
    mlir::Operation *user = use.getOwner();
    if (auto step = llvm::dyn_cast<StepOpInterface>(user))
      return step.getRole(use) != Role::Weights;
    return !user->hasTrait<mlir::OpTrait::OneResult>() ||
           !llvm::isa<mlir::ShapedType>(user->getResult(0).getType()) ||
           isReadInPlace(user->getResult(0));
  });
}

/// Plans `sub` with all weights as packed operands, and then keeps those that
/// its steps take as panels. Returns whether there is a product.
Expected<bool> OpCompiler::chooseWeights(SubModel &sub) const {
  offerWeights(sub);
  Expected<Program> program = sub.program();
  if (!program)
    return program.takeError();
  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  auto module = importProgram(*program, context);
  if (!module)
    return module.takeError();
  DiagnosticCollector diagnostics(context);
  if (failed(runStages(**module, Stage::Fused, Stage::Planned, {.plan = plan})))
    return inputError(diagnostics.takeText());

  auto function = *(*module)->getOps<mlir::func::FuncOp>().begin();
  std::vector<Input> inputs;
  for (auto [input, argument] :
       llvm::zip_equal(sub.inputs, function.getArguments())) {
    input.isPacked = findPacker(argument) != nullptr;
    if (!input.reader || input.isPacked ||
        (countElements(*sub.graph.constant(input.value)) >=
             kLeastTableElements &&
         !sub.graph.isFolded(input.reader->output(0)) &&
         isReadInPlace(argument)))
      inputs.push_back(input);
  }
  sub.inputs = std::move(inputs);
  return function.walk([](MatmulOp) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

static Error checkArray(const Parameter &array, int32_t dataType) {
  if (storedTypeOf(dataType) != array.elementType ||
      array.shape.size() > OpMaxRank)
    return inputError("a kernel cannot exchange this tensor of " +
                      nameOfOnnxType(dataType) + " with ONNX Runtime");
  return Error::success();
}

/// An axis that a size is read from cannot be one that is repeated.
static Error findOrigins(Kernel &kernel) {
  const Signature &signature = kernel.compiled.signature;
  for (unsigned size = 0; size < signature.sizes.size(); ++size) {
    std::optional<std::pair<size_t, size_t>> origin;
    for (auto [index, operand] : llvm::enumerate(signature.operands))
      for (auto [axis, extent] : llvm::enumerate(operand.shape))
        if (extent.asSize() == size &&
            (!origin || kernel.broadcasts[origin->first] >> origin->second & 1))
          origin = {index, axis};
    if (!origin)
      return inputError("one of its sizes is the length of no input");
    kernel.broadcasts[origin->first] &= ~(uint64_t{1} << origin->second);
    llvm::append_values(kernel.origins, origin->first, origin->second);
  }
  return Error::success();
}

static void countWork(CustomOp &op, const Kernel &kernel, const SubModel &sub,
                      const Sizes &sizes) {
  llvm::SmallVector<int64_t> lengths;
  for (llvm::ArrayRef<int64_t> origin = kernel.origins; !origin.empty();
       origin = origin.drop_front(2))
    lengths.push_back(
        sizes.lengthOf(sub.inputs[origin[0]].type.shape[origin[1]]));
  for (const StepReport &step : kernel.compiled.steps)
    op.products += step.products;
  op.multiplyAdds =
      countMultiplyAdds(listDistinctSteps(kernel.compiled), lengths);
}

Error OpCompiler::addKernel(CustomOp &op, SubModel sub, const ValueTypes &types,
                            const Values &values) {
  Expected<bool> hasProduct = chooseWeights(sub);
  if (!hasProduct || !*hasProduct)
    return hasProduct.takeError();
  Expected<Program> program = sub.program();
  if (!program)
    return program.takeError();
  progress(llvm::formatv("Compiling kernel {0}: the subgraph up to {1}",
                         ++kernelCount, describeNode(*sub.nodes.back())));
  Expected<CompiledKernel> compiled = epifuse::compile(
      *program, {.name = "fused" + llvm::utostr(kernelCount), .plan = plan});
  if (!compiled)
    return compiled.takeError();

  // The object refers to the model's constants, which are about to be erased.
  compiled->output = Contents::of(compiled->output.str());

  Kernel kernel{.compiled = std::move(*compiled),
                .broadcasts = findBroadcasts(sub, types)};
  const Signature &signature = kernel.compiled.signature;
  for (auto [input, operand] :
       llvm::zip_equal(sub.inputs, signature.operands)) {
    if (Error error = checkArray(operand, input.type.dataType))
      return error;
    kernel.positions.push_back(llvm::find(op.inputs, input.value) -
                               op.inputs.begin());
  }
  for (auto [result, dataType] : llvm::zip_equal(
           signature.results, llvm::drop_begin(op.types, op.inputs.size())))
    if (Error error = checkArray(result, dataType))
      return error;
  if (Error error = findOrigins(kernel))
    return error;
  if (op.kernels.empty())
    countWork(op, kernel, sub, values.sizes);
  op.kernels.push_back(std::move(kernel));
  return Error::success();
}

/// Equal for inputs that differ only in what their sizes are called.
static std::string describeShapes(const SubModel &sub,
                                  const ValueTypes &types) {
  std::string text;
  for (const Input &input : sub.inputs) {
    for (const Dimension &size : types.lookup(input.value).shape)
      text += size.isStatic() && size.size == 1 ? '1' : '?';
    text += ' ';
  }
  return text;
}

Expected<CustomOp> OpCompiler::compile(const SubModel &nodes,
                                       const ValueTypes &types,
                                       const Values &values) {
  CustomOp op{.outputs = nodes.outputs};
  SubModel sub = nodes;
  SubModel original = nodes;
  for (const std::string &name : sub.outerValues()) {
    const TensorProto *tensor = sub.graph.constant(name);
    if (tensor && !staysInModel(*tensor))
      continue;
    Input input{name, tensor ? typeOf(*tensor) : types.lookup(name)};
    op.inputs.push_back(name);
    op.types.push_back(input.type.dataType);
    original.inputs.push_back(input);
    if (!tensor)
      sub.inputs.push_back(input);
  }
  for (const std::string &name : op.outputs) {
    int32_t declared = values.declaredDataType(name);
    op.types.push_back(declared ? declared : types.lookup(name).dataType);
  }
  if (Error error = original.serializeForAnyShapes().moveInto(op.original))
    return error;
  if (Error error = addKernel(op, sub, types, values))
    return error;
  if (op.kernels.empty() || llvm::none_of(sub.inputs, [](const Input &input) {
        return input.type.isGuess;
      }))
    return op;

  // Which guess is right shows only in a run, so each that fits gets a kernel.
  llvm::StringSet<> done = {describeShapes(sub, types)};
  for (Guess guess : llvm::drop_begin(kGuesses)) {
    // The first input is often the data, and the others keep their ranks.
    for (size_t count : {sub.inputs.size(), size_t{1}}) {
      SubModel other = sub;
      // What the first guess has made of the sizes does not hold for this one.
      for (Input &input : other.inputs)
        if (!input.type.isGuess)
          input.type = values.typeOf(input.value);
      for (Input &input : llvm::MutableArrayRef(other.inputs).take_front(count))
        input.type = values.reguess(input.value, input.type, guess);
      OnnxTrace trace = other.trace();
      if (other.firstRefused(trace))
        continue;
      ValueTypes traced = values.typesIn(trace, other.nodes);
      if (done.insert(describeShapes(other, traced)).second)
        consumeError(addKernel(op, other, traced, values));
      break;
    }
  }
  return op;
}

} // namespace epifuse::accel
