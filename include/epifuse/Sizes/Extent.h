// An extent is the length of one dimension, as a formula in numbered sizes that
// are known only at run time: `768`, `4*M`, `P + N` or `(H + 1)/2 - 1`.
//
// Extents are kept in one normal form, so that equal formulas compare equal
// however they were computed. They need no MLIR context, since the header and
// the runtime work with them long after the compiler has finished.
//
// There are two divisions. `floorDivide` rounds down, as a stride does.
// `divide` is for a reshape, which promises that there is no remainder: a
// quarter of `N`, times four, is then `N` again, and the kernel checks the
// promise in each call.

#ifndef EPIFUSE_SIZES_EXTENT_H
#define EPIFUSE_SIZES_EXTENT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>
#include <string>
#include <vector>

namespace epifuse {

/// The sum of `terms`, divided by `divisor` without a remainder.
struct Extent {
  /// The product of `scale`, `sizes` and `floors`. Both lists are sorted.
  struct Term {
    int64_t scale = 1;
    llvm::SmallVector<unsigned, 2> sizes;
    /// Each is rounded down, and has no negative term.
    std::vector<Extent> floors;

    bool isStatic() const { return sizes.empty() && floors.empty(); }
  };

  /// Of terms and their factors. Repeated squaring must not take all memory.
  static constexpr size_t kMostParts = 256;

  Extent(int64_t value = 1);
  static Extent ofSize(unsigned size);

  /// False after an overflow, and for whatever is computed from such a value.
  bool isValid() const { return divisor != 0; }
  bool isStatic() const {
    return isValid() && (terms.empty() || terms.front().isStatic());
  }
  /// A static extent that is no whole number, so a promise has been broken.
  bool isFraction() const { return isStatic() && divisor != 1; }
  /// Whether it has neither sums nor floors.
  bool isProduct() const {
    return terms.empty() || (terms.size() == 1 && terms.front().floors.empty());
  }
  bool hasNegativeTerms() const;
  /// The size that it is, if it is just that.
  std::optional<unsigned> asSize() const {
    if (divisor != 1 || terms.size() != 1)
      return std::nullopt;
    const Term &term = terms.front();
    if (term.scale != 1 || term.sizes.size() != 1 || !term.floors.empty())
      return std::nullopt;
    return term.sizes.front();
  }
  /// The sizes that it depends on, in rising order.
  llvm::SmallVector<unsigned> sizes() const;
  /// The sum, before it is divided.
  Extent dividend() const;

  /// Rounds down. INT64_MAX stands for an overflow.
  int64_t evaluate(llvm::ArrayRef<int64_t> sizeValues) const;
  /// Of a static extent.
  int64_t value() const { return evaluate({}); }
  Extent substitute(llvm::function_ref<Extent(unsigned size)> valueOf) const;
  /// As C would compute it.
  std::string describe(llvm::function_ref<std::string(unsigned)> nameOf) const;

  /// With the most factors first, and none for 0.
  llvm::SmallVector<Term, 1> terms;
  int64_t divisor = 1;
};

using SymbolicShape = llvm::SmallVector<Extent, 4>;

bool operator==(const Extent &a, const Extent &b);
Extent operator+(const Extent &a, const Extent &b);
Extent operator-(const Extent &a, const Extent &b);
Extent operator*(const Extent &a, const Extent &b);
Extent productOf(llvm::ArrayRef<Extent> factors);
/// `divisor` is above 0.
Extent floorDivide(const Extent &a, int64_t divisor);
/// Nothing if a size would end up in the divisor, or `b` may be all that makes
/// `a` 0.
std::optional<Extent> divide(const Extent &a, const Extent &b);

} // namespace epifuse

#endif // EPIFUSE_SIZES_EXTENT_H
