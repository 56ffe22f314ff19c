// One call. Arrays that a kernel cannot take where they are go through dense
// copies, and so do results that overlap anything but an operand that they may
// overwrite or append to.

#include "Kernel.h"

#include "epifuse/Driver/Describe.h"
#include "epifuse/Runtime/Binding.h"
#include "epifuse/Support/FloatMode.h"
#include "epifuse/Support/MemoryError.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

namespace epifuse {
namespace {

/// Borrows the calling thread's scratch memory. A call that the caller's own
/// `parallel_for` nests in this one finds none there, and allocates.
class Workspace {
public:
  Workspace() : block(std::exchange(spare, {})) {}
  ~Workspace() {
    constexpr size_t kMostKept = size_t{64} << 20;
    if (block.bytes <= kMostKept)
      spare = std::move(block);
  }

  bool reserve(size_t bytes) {
    if (bytes > block.bytes) {
      constexpr size_t kCacheLine = 64;
      block.data.reset(
          std::aligned_alloc(kCacheLine, llvm::alignTo(bytes, kCacheLine)));
      block.bytes = block.data ? bytes : 0;
    }
    return bytes <= block.bytes;
  }
  void *data() const { return block.data.get(); }

private:
  struct Block {
    std::unique_ptr<void, llvm::FreeDeleter> data;
    size_t bytes = 0;
  };
  static thread_local Block spare;
  Block block;
};

thread_local Workspace::Block Workspace::spare;

class Call {
public:
  Call(const Match &match, ArrayRef<epifuse_array> results)
      : match(match), signature(match.signature()), results(results) {
    size_t count = match.operands.size() + results.size();
    pointers.resize(count);
    strides.resize_for_overwrite(count);
    for (ElementStrides &list : strides)
      strideLists.push_back(list.data());
    for (size_t slot = 0; slot < count; ++slot)
      addresses.push_back(addressesOf(arrayAt(slot)));
  }

  Error placeOperands();
  Error placeResults(bool mayWriteDirectly);
  /// Returns the kernel's Status.
  Expected<size_t> execute(const epifuse_threads *threads);

private:
  bool place(size_t slot, const epifuse_array &array) {
    pointers[slot] = array.data;
    return findElementStrides(array, strides[slot]);
  }
  const epifuse_array &arrayAt(size_t slot) const {
    size_t operands = match.operands.size();
    return slot < operands ? *match.operands[slot] : results[slot - operands];
  }
  bool mayShare(size_t result, size_t operand) const;
  bool overlapsNothing(size_t result) const;

  const Match &match;
  const Signature &signature;
  ArrayRef<epifuse_array> results;
  /// By slot: the operands and then the results, as the shim takes them.
  llvm::SmallVector<void *, 8> pointers;
  llvm::SmallVector<ElementStrides, 8> strides;
  llvm::SmallVector<int64_t *, 8> strideLists;
  llvm::SmallVector<AddressRange, 8> addresses;
  std::vector<Array> operandCopies;
  /// With the index of the result that each stands in for.
  std::vector<std::pair<size_t, Array>> resultCopies;
};

} // namespace

Error Call::placeOperands() {
  for (size_t index = 0; index < match.operands.size(); ++index) {
    pointers[index] = match.instance->packed[index];
    const Parameter &parameter = signature.operands[index];
    if (pointers[index] || parameter.updatedAs)
      continue;
    const epifuse_array *operand = match.operands[index];
    if (llvm::is_contained(match.instance->transposed, index)) {
      place(index, transposeOf(*operand));
      continue;
    }
    epifuse_array dense;
    if (!place(index, *operand)) {
      if (Error error = copyOf(*operand).moveInto(operandCopies.emplace_back()))
        return error;
      dense = viewOf(operandCopies.back());
      operand = &dense;
      place(index, dense);
    }
    if (!parameter.packed)
      continue;
    FloatModeScope defaultMode;
    if (Error error =
            packOperand(*operand, index, *match.instance->code, match.sizes)
                .moveInto(operandCopies.emplace_back()))
      return error;
    pointers[index] = operandCopies.back().bytes().data();
  }
  return Error::success();
}

bool Call::mayShare(size_t result, size_t operand) const {
  const Parameter &parameter = signature.results[result];
  const epifuse_array &array = *match.operands[operand];
  bool mayBeSame = signature.operands[operand].updatedAs == result ||
                   llvm::is_contained(parameter.mayOverwrite, operand);
  return (parameter.appendsTo == operand ||
          (mayBeSame && shapeOf(array) == shapeOf(results[result]))) &&
         startsWith(results[result], array);
}

bool Call::overlapsNothing(size_t result) const {
  size_t operands = match.operands.size();
  for (size_t slot = 0; slot < operands + result; ++slot)
    if (addresses[operands + result].meets(addresses[slot]) &&
        (slot >= operands || !mayShare(result, slot)) &&
        !areInterleaved(results[result], arrayAt(slot)))
      return false;
  return true;
}

Error Call::placeResults(bool mayWriteDirectly) {
  resultCopies.clear();
  for (size_t index = 0; index < results.size(); ++index) {
    size_t slot = match.operands.size() + index;
    const epifuse_array *target = &results[index];
    epifuse_array standIn;
    if (!mayWriteDirectly || !place(slot, *target) || !overlapsNothing(index)) {
      Expected<Array> copy = Array::allocate(
          signature.results[index].elementType, shapeOf(*target));
      if (!copy)
        return copy.takeError();
      standIn = viewOf(resultCopies.emplace_back(index, *copy).second);
      target = &standIn;
      place(slot, standIn);
    }
    // The kernel compares all strides, also those that are never stepped along.
    if (std::optional<unsigned> past = signature.results[index].appendsTo;
        past && pointers[*past] == target->data &&
        startsWith(*target, arrayAt(*past)))
      strides[*past] = strides[slot];
    for (auto [operand, array] : llvm::zip(signature.operands, match.operands))
      if (operand.updatedAs == index && array->data != target->data)
        copyElements(*array, *target);
  }
  return Error::success();
}

Expected<size_t> Call::execute(const epifuse_threads *threads) {
  const LinkedKernel &code = *match.instance->code;
  ShimThreads lent = {.count = 1};
  if (threads && threads->count > 1)
    lent = {threads->count, threads->pool, threads->parallel_for};
  size_t bytes = code.workspaceSize(match.sizes.data(), lent.count);
  if (bytes == SIZE_MAX)
    return llvm::to_underlying(Status::InvalidSize);
  Workspace workspace;
  if (!workspace.reserve(bytes))
    return memoryError(
        formatv("a workspace of {0} bytes does not fit in memory", bytes));
  size_t status =
      code.call(match.sizes.data(), pointers.data(), strideLists.data(),
                workspace.data(), bytes, lent.count > 1 ? &lent : nullptr);
  if (status == llvm::to_underlying(Status::Ok))
    for (const auto &[index, copy] : resultCopies)
      copyElements(viewOf(copy), results[index]);
  return status;
}

Error describeResult(const Match &match, size_t index, epifuse_array &result) {
  const Parameter &parameter = match.signature().results[index];
  if (parameter.shape.size() > EPIFUSE_MAX_RANK)
    return inputError(formatv("result '{0}' has more than {1} axes",
                              parameter.name, EPIFUSE_MAX_RANK));
  int64_t shape[EPIFUSE_MAX_RANK];
  int64_t bytes = bytesOf(parameter.elementType);
  for (size_t axis = 0; axis < parameter.shape.size(); ++axis) {
    shape[axis] = parameter.shape[axis].evaluate(match.sizes);
    if (shape[axis] < 0)
      return checkResultExtents(match.signature(), match.sizes);
    if (llvm::MulOverflow(bytes, std::max<int64_t>(shape[axis], 1), bytes))
      return memoryError(formatv(
          "result '{0}' is too large for any memory at {1}", parameter.name,
          describeSizes(match.sizes, match.signature())));
  }
  result = epifuse_dense(nullptr, codeOf(parameter.elementType),
                         parameter.shape.size(), shape);
  return Error::success();
}

static Error checkResult(const Match &match, size_t index,
                         const epifuse_array &given) {
  const std::string &name = match.signature().results[index].name;
  if (const char *fault = findFault(given))
    return inputError(formatv("the array for result '{0}' {1}", name, fault));
  epifuse_array expected;
  if (Error error = describeResult(match, index, expected))
    return error;
  if (given.type == expected.type && shapeOf(given) == shapeOf(expected))
    return Error::success();
  return inputError(formatv("result '{0}' is {1}, but the array for it is {2}",
                            name, describeType(outlineOf(expected)),
                            describeType(outlineOf(given))));
}

Error run(const Match &match, ArrayRef<epifuse_array> results,
          const epifuse_threads *threads) {
  if (size_t count = match.signature().results.size(); count != results.size())
    return inputError(formatv("the program has {0} result(s), but there are "
                              "arrays for {1}",
                              count, results.size()));
  for (size_t index = 0; index < results.size(); ++index)
    if (Error error = checkResult(match, index, results[index]))
      return error;
  if (threads && threads->count > 1 && !threads->parallel_for)
    return inputError("threads with a count above 1 need a parallel_for");

  Call call(match, results);
  if (Error error = call.placeOperands())
    return error;
  size_t status = 0;
  // The kernel is the judge of which interleaved rows it can write.
  for (bool mayWriteDirectly : {true, false}) {
    if (Error error = call.placeResults(mayWriteDirectly))
      return error;
    if (Error error = call.execute(threads).moveInto(status))
      return error;
    if (status != llvm::to_underlying(Status::OverlappingRows))
      break;
  }
  return checkStatus(status, match.signature(), match.sizes);
}

} // namespace epifuse
