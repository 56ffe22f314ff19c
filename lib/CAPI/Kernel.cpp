#include "Kernel.h"

#include "Threads.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Runtime/Binding.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"

#include "llvm/Support/FormatVariadic.h"

using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;
using llvm::StringRef;

namespace epifuse {

Kernel::Kernel(std::shared_ptr<Family> family,
               std::vector<std::shared_ptr<BoundOperand>> bound)
    : family(std::move(family)), bound(std::move(bound)) {
  for (auto [operand, value] : llvm::zip_equal(operands(), this->bound))
    if (!value)
      freeNames.push_back(operand.name.c_str());
}

Expected<size_t> Kernel::indexOf(StringRef name) const {
  llvm::SmallVector<StringRef> names;
  for (const Operand &operand : operands()) {
    if (operand.name == name)
      return names.size();
    names.push_back(operand.name);
  }
  return inputError("'" + name + "' is no operand; the program has " +
                    (names.empty() ? "none" : listNames(names)));
}

static Error checkOperand(const char *name, const epifuse_array &array) {
  if (const char *fault = findFault(array))
    return inputError(formatv("operand '{0}' {1}", name, fault));
  return Error::success();
}

Expected<std::vector<std::shared_ptr<BoundOperand>>>
Kernel::bind(ArrayRef<const char *> names, ArrayRef<epifuse_array> values,
             bool borrows) const {
  std::vector<std::shared_ptr<BoundOperand>> result = bound;
  for (auto [name, value] : llvm::zip_equal(names, values)) {
    Expected<size_t> index = indexOf(textOf(name));
    if (!index)
      return index.takeError();
    if (Error error = checkOperand(name, value))
      return error;
    BoundOperand operand{std::nullopt, value, {}};
    if (!borrows) {
      if (Error error = copyOf(value).moveInto(operand.copy))
        return error;
      operand.view = viewOf(*operand.copy);
    }
    result[*index] = std::make_shared<BoundOperand>(std::move(operand));
  }
  return result;
}

Expected<std::vector<std::shared_ptr<BoundOperand>>>
Kernel::share(StringRef name, const Kernel &source,
              StringRef sourceName) const {
  Expected<size_t> index = indexOf(name);
  if (!index)
    return index.takeError();
  Expected<size_t> sourceIndex = source.indexOf(sourceName);
  if (!sourceIndex)
    return sourceIndex.takeError();
  if (!source.bound[*sourceIndex])
    return inputError("operand '" + sourceName + "' is not bound");
  std::vector<std::shared_ptr<BoundOperand>> result = bound;
  result[*index] = source.bound[*sourceIndex];
  return result;
}

/// Whether the operands have the signature's types, and at which sizes.
static bool solveSizes(const Signature &signature, Match &match) {
  match.sizes.assign(signature.sizes.size(), -1);
  bool hasFormulas = false;
  for (size_t index = 0; index < match.operands.size(); ++index) {
    const Parameter &parameter = signature.operands[index];
    const epifuse_array &array = *match.operands[index];
    if (array.type != codeOf(parameter.elementType) ||
        shapeOf(array).size() != parameter.shape.size())
      return false;
    for (int axis = 0; axis < array.rank; ++axis) {
      const Extent &extent = parameter.shape[axis];
      std::optional<unsigned> size = extent.asSize();
      if (size && match.sizes[*size] < 0)
        match.sizes[*size] = array.shape[axis];
      else if (!size && !extent.isStatic())
        hasFormulas = true;
      else if (extent.evaluate(match.sizes) != array.shape[axis])
        return false;
    }
  }
  for (size_t index = 0; hasFormulas && index < match.operands.size(); ++index)
    if (shapeOf(signature.operands[index], match.sizes) !=
        shapeOf(*match.operands[index]))
      return false;
  return true;
}

static bool meetsAssumptions(const Match &match) {
  ArrayRef<Extent> assumptions = match.instance->assumptions;
  if (assumptions.empty())
    return true;
  llvm::SmallVector<int64_t, 64> lengths;
  for (const epifuse_array *operand : match.operands)
    llvm::append_range(lengths, shapeOf(*operand));
  return llvm::all_of(assumptions, [&](const Extent &extent) {
    return extent.evaluate(lengths) >= 0;
  });
}

// Any code that fits will do, since all of it gives the same bits.
bool Kernel::findInstance(Match &match) const {
  match.instance = newest.load(std::memory_order_acquire);
  while (match.instance &&
         !(llvm::equal(match.instance->views, match.views) &&
           solveSizes(match.signature(), match) && meetsAssumptions(match)))
    match.instance = match.instance->older.get();
  return match.instance != nullptr;
}

/// Gives an expression's operands the most general types that fit the call's.
/// Returns what those types take for granted.
static Expected<std::vector<Extent>> generalize(Program &program,
                                                const Match &match) {
  for (auto [operand, array] : llvm::zip(program.operands, match.operands)) {
    operand.data = outlineOf(*array);
    operand.elementType = operand.data->elementType();
    operand.shape.clear();
    for (int64_t size : shapeOf(*array))
      operand.shape.push_back({.size = size});
  }
  if (Error error = takeDataAsArguments(program).takeError())
    return error;
  return findAssumptions(program);
}

static Error explainMismatch(const Signature &signature, const Match &match) {
  llvm::StringMap<Array> arrays;
  for (auto [operand, array] : llvm::zip(signature.operands, match.operands))
    arrays[operand.name] = outlineOf(*array);
  Signature operandsOnly = signature;
  operandsOnly.results.clear();
  for (Parameter &operand : operandsOnly.operands)
    operand.updatedAs.reset();
  if (Error error = bindArrays(operandsOnly, arrays).takeError())
    return error;
  return inputError("the operands' shapes do not fit the program");
}

Error checkNibbles(const epifuse_array &operand, StringRef name) {
  if (operand.type != EPIFUSE_I4 && operand.type != EPIFUSE_U4)
    return Error::success();
  Expected<Array> values = copyOf(operand);
  if (!values)
    return values.takeError();
  auto [least, greatest] = rangeOf(values->elementType());
  for (auto [index, value] : llvm::enumerate(values->elements<int8_t>()))
    if (value < least || value > greatest)
      return inputError("operand '" + name + "' holds " +
                        describeMisfit(values->valueAt(index), index, *values));
  return Error::success();
}

Expected<Array> packOperand(const epifuse_array &operand, size_t index,
                            const LinkedKernel &code, ArrayRef<int64_t> sizes) {
  ElementStrides strides;
  if (!findElementStrides(operand, strides)) {
    Expected<Array> dense = copyOf(operand);
    if (!dense)
      return dense.takeError();
    return packOperand(viewOf(*dense), index, code, sizes);
  }
  if (Error error = checkNibbles(operand, code.signature.operands[index].name))
    return error;
  size_t bytes = code.packSize(sizes.data(), index);
  if (bytes == SIZE_MAX)
    return checkStatus(llvm::to_underlying(Status::InvalidSize), code.signature,
                       sizes);
  Expected<Array> buffer =
      Array::allocate(ElementType::F32, llvm::divideCeil(bytes, sizeof(float)));
  if (!buffer)
    return buffer.takeError();
  if (Error error =
          checkStatus(code.pack(sizes.data(), index, operand.data,
                                strides.data(), buffer->bytes().data()),
                      code.signature, sizes))
    return error;
  return buffer;
}

static Expected<void *> pack(BoundOperand &operand, size_t index,
                             const std::shared_ptr<const LinkedKernel> &code,
                             const Match &match) {
  for (const BoundOperand::Packed &earlier : operand.packed)
    if (earlier.code == code && earlier.index == index)
      return earlier.buffer.bytes().data();
  Expected<Array> buffer =
      packOperand(*match.operands[index], index, *code, match.sizes);
  if (!buffer)
    return buffer.takeError();
  // Code for another rank of input usually packs weights the same way.
  for (const BoundOperand::Packed &earlier : operand.packed)
    if (earlier.buffer.bytes() == buffer->bytes())
      *buffer = earlier.buffer;
  operand.packed.push_back({code, index, *buffer});
  return buffer->bytes().data();
}

/// The code that takes the `bound` matrices packed, if there is any.
static Expected<std::shared_ptr<const LinkedKernel>>
findPacking(const Request &plain,
            ArrayRef<std::shared_ptr<BoundOperand>> bound) {
  Request packing = plain;
  bool packsAny = false;
  for (auto [operand, value] : llvm::zip(packing.program.operands, bound))
    packsAny |= operand.packed =
        value && value->view.rank >= 2 && value->view.type != EPIFUSE_I64;
  Expected<std::shared_ptr<const LinkedKernel>> found = findKernel(packing);
  // Some operands cannot be packed, such as a memref that is also written.
  if (packsAny && found.errorIsA<InputError>()) {
    llvm::consumeError(found.takeError());
    found = findKernel(plain);
  }
  return found;
}

Error Kernel::addInstance(Match &match) const {
  auto lock = lockCompiler();
  if (findInstance(match))
    return Error::success();

  Request plain = family->request;
  std::vector<Extent> assumptions;
  if (!family->declaredTypes)
    if (Error error = generalize(plain.program, match).moveInto(assumptions))
      return error;
  std::vector<unsigned> views(match.views.begin(), match.views.end());
  plain.transposed = views;
  Expected<std::shared_ptr<const LinkedKernel>> found =
      findPacking(plain, bound);
  // What the program cannot read transposed is copied.
  if (!views.empty() && found.errorIsA<InputError>()) {
    llvm::consumeError(found.takeError());
    plain.transposed.clear();
    found = findPacking(plain, bound);
  }
  if (!found)
    return found.takeError();
  if (!llvm::is_contained(family->code, *found))
    family->code.push_back(*found);
  const LinkedKernel &code = **found;
  if (!solveSizes(code.signature, match))
    return explainMismatch(code.signature, match);

  std::vector<void *> packed(bound.size());
  for (auto [index, operand] : llvm::enumerate(code.signature.operands))
    if (operand.packed && bound[index])
      if (Error error =
              pack(*bound[index], index, *found, match).moveInto(packed[index]))
        return error;
  match.instance = new Instance{&code,
                                std::move(packed),
                                std::move(assumptions),
                                std::move(views),
                                plain.transposed,
                                std::unique_ptr<const Instance>(newest.load())};
  newest.store(match.instance, std::memory_order_release);
  return Error::success();
}

/// A file's i8 has no sign, and a declared i4 comes as i8. A scalar is
/// converted.
static Error conform(const Family &family, Match &match) {
  if (!family.declaredTypes)
    return Error::success();
  for (auto [array, type, operand] :
       llvm::zip(match.operands, *family.declaredTypes,
                 family.request.program.operands)) {
    bool isRenamed = (array->type == EPIFUSE_U8 && type == ElementType::I8 &&
                      !family.files.empty()) ||
                     (isNibble(type) && array->type == codeOf(holderOf(type)));
    if (array->type == codeOf(type) || (!isRenamed && array->rank != 0))
      continue;
    auto &[view, value] = match.conformed.emplace_front(*array, Array());
    view.type = codeOf(type);
    if (!isRenamed) {
      if (Error error = copyOf(*array).moveInto(value))
        return error;
      if (Error error = value.convertTo(type, "operand '" + operand.name + "'")
                            .moveInto(value))
        return error;
      view = viewOf(value);
    }
    array = &view;
  }
  return Error::success();
}

/// A small view is copied in less time than any call could save. A file's
/// views are all copied, since its code would hold its weights once more. A
/// bound view is packed as the matrix that it shows.
static void findViews(const Family &family,
                      ArrayRef<std::shared_ptr<BoundOperand>> bound,
                      Match &match) {
  constexpr int64_t kLeastElements = 4096;
  if (!family.files.empty())
    return;
  for (auto [index, array] : llvm::enumerate(match.operands))
    if (!bound[index] && isTransposedView(*array) &&
        !isNibble(*typeWithCode(array->type)) &&
        llvm::product_of(shapeOf(*array)) >= kLeastElements)
      match.views.push_back(index);
}

Error Kernel::match(ArrayRef<epifuse_array> given, Match &match) const {
  if (given.size() != freeNames.size())
    return inputError(formatv("the kernel takes {0} operand(s), not {1}",
                              freeNames.size(), given.size()));
  for (size_t index = 0; index < given.size(); ++index)
    if (Error error = checkOperand(freeNames[index], given[index]))
      return error;
  const epifuse_array *next = given.begin();
  for (const std::shared_ptr<BoundOperand> &value : bound)
    match.operands.push_back(value ? &value->view : next++);
  if (Error error = conform(*family, match))
    return error;
  findViews(*family, bound, match);
  return findInstance(match) ? Error::success() : addInstance(match);
}

} // namespace epifuse
