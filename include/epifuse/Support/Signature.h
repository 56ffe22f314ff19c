// What a kernel takes and gives, in the order of its C interface. The header,
// the runtime and the emulator all work from this and never look at the IR.

#ifndef EPIFUSE_SUPPORT_SIGNATURE_H
#define EPIFUSE_SUPPORT_SIGNATURE_H

#include "epifuse/Sizes/Extent.h"
#include "epifuse/Support/Array.h"

#include <optional>
#include <string>
#include <vector>

namespace epifuse {

/// An operand or a result. An operand with an empty shape goes by value; a
/// result with an empty shape is a pointer to one element.
struct Parameter {
  /// The user's own text, which need not be an identifier.
  std::string name;
  ElementType elementType = ElementType::F32;
  /// In terms of Signature::sizes, each of which is some operand's extent.
  std::vector<Extent> shape;
  /// An operand that the kernel takes as a packed buffer, with no strides.
  bool packed = false;
  /// An operand that is the initial contents of this result (a memref that is
  /// read and written). It has no C parameter of its own.
  std::optional<unsigned> updatedAs;
  /// For a result: the operands whose very buffer it may be.
  llvm::SmallVector<unsigned> mayOverwrite;
  /// For a result: the operand that it is, with more appended along one axis.
  /// It may be that operand's very buffer, and only the new part is written.
  std::optional<unsigned> appendsTo;
};

struct Signature {
  /// The C symbol. Its companions are NAME_workspace_size, NAME_result_sizes,
  /// NAME_check_weights, and NAME_pack_X_size and NAME_pack_X, with X from
  /// `identifierFor`.
  std::string name;
  /// The run-time sizes, in order of first appearance among the operands.
  std::vector<std::string> sizes;
  std::vector<Parameter> operands;
  std::vector<Parameter> results;
  /// One thread's workspace at any size, where that is bounded.
  std::optional<uint64_t> workspaceMax;
  /// The length of the weight file that the kernel takes, or 0.
  uint64_t weightFileBytes = 0;

  /// Such as "768", "4*M" or "(H + 1)/2".
  std::string describe(const Extent &extent) const {
    return extent.describe([&](unsigned size) { return sizes[size]; });
  }
};

/// The run-time sizes that `parameter` has, in the kernel's order.
llvm::SmallVector<unsigned> sizesOf(const Parameter &parameter);

/// `name` with every character that C does not allow replaced by `_`.
std::string identifierFor(llvm::StringRef name);

/// What a generated function returns. The values are part of the C interface.
enum class Status : uint8_t {
  Ok = 0,
  /// A size is negative, or too large for the target's address space.
  InvalidSize = 1,
  MissingPointer = 2,
  ShortWorkspace = 3,
  OverlappingRows = 4,
  /// A result is the buffer of an operand that it may not overwrite.
  AliasedResult = 5,
  /// A packed buffer is for other sizes, types or another target, or a weight
  /// file is not this kernel's.
  WrongPacking = 6,
  /// An assertion of the program on its sizes does not hold.
  ShapeAssertion = 7,
  /// An index is outside its table. Results may be partly written.
  IndexOutOfRange = 8,
  /// An instruction of the kernel is not defined at the core's vector length.
  WrongVectorLength = 9,
};

} // namespace epifuse

#endif // EPIFUSE_SUPPORT_SIGNATURE_H
