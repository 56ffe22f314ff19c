#include "ArrayChecks.h"

#include "CFunction.h"
#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace epifuse {

/// Up to so many arrays, or pairs of them, the checks are spelled out. A mask
/// of so many bits fits any target's index.
static constexpr size_t kFew = 30;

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

/// LLVM's time grows with the cube of a block's length, and with the product of
/// a function's blocks and parameters. Hence more than `kFew` terms go in
/// batches, and are added up, since a chain of `or` becomes a branch for each.
static void refuseIfAny(Emitter &b, size_t count, Status status,
                        function_ref<Condition(size_t)> test) {
  for (size_t first = 0; first < count; first += kFew) {
    Condition any = false;
    Index found = 0;
    for (size_t number : llvm::seq(first, std::min(first + kFew, count)))
      if (count <= kFew)
        any = any || test(number);
      else
        found = found + select(test(number), 1, 0);
    refuseIf(b, any || found > 0, status);
  }
}

static bool mayShare(const Parameter &result, size_t operand) {
  return result.appendsTo == operand ||
         llvm::is_contained(result.mayOverwrite, operand);
}

static Condition differsInStride(const ArrayArgument &operand, size_t axis,
                                 Index stride) {
  return operand.sizes[axis] > 1 && !equal(operand.strides[axis], stride);
}

static void checkEachPair(Emitter &b, const Signature &signature,
                          ArrayRef<ArrayArgument> arrays) {
  size_t firstResult = signature.operands.size();
  Condition isAliased = false;
  for (auto [position, result] :
       llvm::enumerate(arrays.drop_front(firstResult)))
    for (auto [number, other] :
         llvm::enumerate(arrays.take_front(firstResult + position))) {
      if (!other.pointer)
        continue;
      Condition isForbidden = !mayShare(signature.results[position], number);
      if (isForbidden.is(false))
        for (auto [axis, stride] : llvm::enumerate(result.strides))
          isForbidden = isForbidden || differsInStride(other, axis, stride);
      isAliased =
          isAliased || (isSamePointer(b, result.pointer, other.pointer) &&
                        result.hasElements && other.hasElements && isForbidden);
    }
  refuseIf(b, isAliased, Status::AliasedResult);
}

namespace {
/// Checks all pairs with a cell on the stack for each array, since a hundred
/// states of one shape may share buffers in thousands of ways. An operand's
/// cell names the result that starts where it does, and a result's cell holds
/// whichever fact about it is being checked.
class SharingTable {
public:
  SharingTable(Emitter &b, const Signature &signature,
               ArrayRef<ArrayArgument> arrays)
      : b(b), signature(signature), arrays(arrays),
        firstResult(signature.operands.size()),
        pointer(pointerType(b.getContext())),
        table(allocate(b, pointer, std::ssize(arrays))) {}

  void findSharers();
  void checkPermissions();
  void checkStrides();

private:
  Value cellAt(Index number) {
    return LLVM::GEPOp::create(b, pointer, pointer, table,
                               ValueRange(toI64(number)));
  }
  Value toI64(Index index) {
    return arith::IndexCastOp::create(b, b.getI64Type(), index.get(b));
  }
  Index load(Index number) {
    return addressAsIndex(b, LLVM::LoadOp::create(b, pointer, cellAt(number)));
  }
  void store(Index value, Index number) {
    LLVM::StoreOp::create(b, LLVM::IntToPtrOp::create(b, pointer, toI64(value)),
                          cellAt(number));
  }
  void storeForResult(Index fact, size_t position) {
    store(fact, static_cast<int64_t>(firstResult + position));
  }
  /// Whether a result starts at `operand`, and its fact `isWrong`.
  Condition hasSharer(size_t operand, function_ref<Condition(Index)> isWrong) {
    Index sharer = load(static_cast<int64_t>(operand));
    return sharer > 0 && isWrong(load(sharer));
  }

  Emitter &b;
  const Signature &signature;
  ArrayRef<ArrayArgument> arrays;
  size_t firstResult;
  Type pointer;
  Value table;
};
} // namespace

/// Leaves 0 where no later result starts, and refuses results that share.
void SharingTable::findSharers() {
  for (auto [number, array] : llvm::enumerate(arrays))
    store(array.pointer
              ? select(array.hasElements, addressAsIndex(b, array.pointer), 0)
              : 0,
          static_cast<int64_t>(number));
  int64_t count = std::ssize(arrays);
  auto results = static_cast<int64_t>(firstResult);
  auto findSharer = [&](Index number, ValueRange before) {
    Index start = load(number);
    auto compare = [&](Index result, ValueRange found) {
      return valuesOf(
          b, select(equal(load(result), start), result, Index(b, found[0])));
    };
    Index first = select(equal(start, 0), count, max(number + 1, results));
    Index sharer(b, emitFor(b, first, count, 1, Index(0).get(b), compare)[0]);
    store(sharer, number);
    return valuesOf(
        b, select(number < results, 0, max(sharer, Index(b, before[0]))));
  };
  Index ofResult(b, emitFor(b, 0, count, 1, Index(0).get(b), findSharer)[0]);
  refuseIf(b, ofResult > 0, Status::AliasedResult);
}

/// The fact is a mask of the operands of one batch that a result may share.
void SharingTable::checkPermissions() {
  auto bitOf = [](size_t operand) { return int64_t{1} << (operand % kFew); };
  for (size_t first = 0; first < firstResult; first += kFew) {
    size_t end = std::min(first + kFew, firstResult);
    for (auto [position, result] : llvm::enumerate(signature.results)) {
      int64_t mask = 0;
      for (size_t operand : llvm::seq(first, end))
        mask |= mayShare(result, operand) ? bitOf(operand) : 0;
      storeForResult(mask, position);
    }
    Index found = 0;
    for (size_t operand : llvm::seq(first, end)) {
      auto forbids = [&](Index mask) {
        return equal(mask & bitOf(operand), 0);
      };
      found = found + select(hasSharer(operand, forbids), 1, 0);
    }
    refuseIf(b, found > 0, Status::AliasedResult);
  }
}

/// The fact is the stride along one axis.
void SharingTable::checkStrides() {
  SmallVector<size_t> sharing;
  for (size_t operand : llvm::seq(firstResult))
    if (llvm::any_of(signature.results, [&](const Parameter &result) {
          return mayShare(result, operand);
        }))
      sharing.push_back(operand);
  for (size_t axis = 0;; ++axis) {
    auto isContiguous = [&](size_t number) {
      return axis + 1 >= arrays[number].strides.size();
    };
    llvm::erase_if(sharing, isContiguous);
    if (sharing.empty())
      return;
    for (auto [position, result] :
         llvm::enumerate(arrays.drop_front(firstResult)))
      if (!isContiguous(firstResult + position))
        storeForResult(result.strides[axis], position);
    refuseIfAny(b, sharing.size(), Status::AliasedResult, [&](size_t number) {
      return hasSharer(sharing[number], [&](Index stride) {
        return differsInStride(arrays[sharing[number]], axis, stride);
      });
    });
  }
}

void checkArrays(Emitter &b, const Signature &signature,
                 ArrayRef<ArrayArgument> operands,
                 ArrayRef<ArrayArgument> results) {
  SmallVector<ArrayArgument, 0> arrays(operands);
  llvm::append_range(arrays, results);
  refuseIfAny(b, arrays.size(), Status::MissingPointer, [&](size_t number) {
    const ArrayArgument &array = arrays[number];
    return array.pointer ? isNull(b, array.pointer) && array.hasElements
                         : false;
  });
  refuseIfAny(b, results.size(), Status::OverlappingRows,
              [&](size_t number) { return overlapsItself(results[number]); });
  if (arrays.size() * results.size() <= kFew) {
    checkEachPair(b, signature, arrays);
    return;
  }
  SharingTable table(b, signature, arrays);
  table.findSharers();
  table.checkPermissions();
  table.checkStrides();
}

} // namespace epifuse
