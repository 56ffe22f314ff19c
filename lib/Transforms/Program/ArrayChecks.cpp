#include "ArrayChecks.h"

#include "CFunction.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace epifuse {

/// Up to so many arrays, or pairs of them, the checks are spelled out.
static constexpr size_t kFew = 32;

/// Whether two elements share an address. Each dimension has to step over all
/// those with smaller strides, which admits any permuted or reversed layout.
static Condition overlapsItself(const ArrayArgument &array) {
  Indices steps = llvm::map_to_vector<4>(array.strides, [](Index stride) {
    return max(stride, Index(0) - stride);
  });
  Condition overlaps = false;
  for (size_t i = 0; i + 1 < steps.size(); ++i) {
    Index span = array.sizes.back();
    for (size_t inner = 0; inner + 1 < steps.size(); ++inner)
      if (inner != i)
        span = span + select(steps[inner] <= steps[i],
                             steps[inner] * (array.sizes[inner] - 1), 0);
    overlaps = overlaps || (array.sizes[i] > 1 && steps[i] < span);
  }
  return overlaps && array.hasElements;
}

static Condition isSameBuffer(Emitter &b, const ArrayArgument &first,
                              const ArrayArgument &second) {
  return isSamePointer(b, first.pointer, second.pointer) && first.hasElements &&
         second.hasElements;
}

static Condition hasSameStrides(const ArrayArgument &result,
                                const ArrayArgument &operand) {
  Condition isSame = true;
  for (auto [size, own, other] :
       llvm::zip(operand.sizes, result.strides, operand.strides))
    isSame = isSame && (size <= 1 || equal(own, other));
  return isSame;
}

/// LLVM turns a chain of `or` into a branch for each term, and keeps all terms
/// on the stack until then. So many are added up.
static Condition anyOf(ArrayRef<const ArrayArgument *> arrays,
                       function_ref<Condition(const ArrayArgument &)> test) {
  Condition any = false;
  Index count = 0;
  for (const ArrayArgument *array : arrays)
    if (arrays.size() <= kFew)
      any = any || test(*array);
    else
      count = count + select(test(*array), 1, 0);
  return any || count > 0;
}

/// `countSharedBuffers` as loops over a table.
static Index countInTable(Emitter &b, ArrayRef<const ArrayArgument *> arrays,
                          int64_t firstResult) {
  Type pointer = pointerType(b.getContext());
  Value table = allocate(b, pointer, std::ssize(arrays));
  auto cellAt = [&](Index number) {
    Value offset = arith::IndexCastOp::create(b, b.getI64Type(), number.get(b));
    return LLVM::GEPOp::create(b, pointer, pointer, table, ValueRange(offset));
  };
  auto load = [&](Index number) -> Value {
    return LLVM::LoadOp::create(b, pointer, cellAt(number));
  };
  Value null = LLVM::ZeroOp::create(b, pointer);
  for (auto [number, array] : llvm::enumerate(arrays)) {
    Value start = arith::SelectOp::create(b, array->hasElements.get(b),
                                          array->pointer, null);
    LLVM::StoreOp::create(b, start, cellAt(static_cast<int64_t>(number)));
  }

  auto countEarlier = [&](Index result, ValueRange before) {
    Value start = load(result);
    return emitFor(b, 0, select(isNull(b, start), 0, result), 1, before,
                   [&](Index other, ValueRange found) {
                     Index one =
                         select(isSamePointer(b, load(other), start), 1, 0);
                     return Values{(Index(b, found[0]) + one).get(b)};
                   });
  };
  return {b, emitFor(b, firstResult, std::ssize(arrays), 1, Index(0).get(b),
                     countEarlier)[0]};
}

/// Counts the pairs of a result and an earlier array that starts where it does.
/// The `results` come last. A decoder has two for each layer.
static Index countSharedBuffers(Emitter &b,
                                ArrayRef<const ArrayArgument *> arrays,
                                size_t results) {
  size_t firstResult = arrays.size() - results;
  if (arrays.size() * results > kFew)
    return countInTable(b, arrays, static_cast<int64_t>(firstResult));
  Index found = 0;
  for (size_t result : llvm::seq(firstResult, arrays.size()))
    for (const ArrayArgument *other : arrays.take_front(result))
      found = found + select(isSameBuffer(b, *arrays[result], *other), 1, 0);
  return found;
}

void checkArrays(Emitter &b, const Signature &signature,
                 ArrayRef<ArrayArgument> operands,
                 ArrayRef<ArrayArgument> results) {
  SmallVector<const ArrayArgument *> arrays;
  for (const ArrayArgument &array :
       llvm::concat<const ArrayArgument>(operands, results))
    if (array.pointer)
      arrays.push_back(&array);

  // Each check branches once, since LLVM's time grows with the product of a
  // function's blocks and its parameters.
  auto isMissing = [&](const ArrayArgument &array) {
    return isNull(b, array.pointer) && array.hasElements;
  };
  refuseIf(b, anyOf(arrays, isMissing), Status::MissingPointer);
  refuseIf(b, anyOf(ArrayRef(arrays).take_back(results.size()), overlapsItself),
           Status::OverlappingRows);

  // The pairs that are allowed are among those that are counted.
  Index allowed = 0;
  for (auto [result, parameter] : llvm::zip_equal(results, signature.results)) {
    SmallVector<unsigned> partners = parameter.mayOverwrite;
    if (parameter.appendsTo)
      partners.push_back(*parameter.appendsTo);
    for (unsigned number : partners)
      allowed = allowed + select(isSameBuffer(b, result, operands[number]) &&
                                     hasSameStrides(result, operands[number]),
                                 1, 0);
  }
  refuseIf(b, countSharedBuffers(b, arrays, results.size()) > allowed,
           Status::AliasedResult);
}

} // namespace epifuse
