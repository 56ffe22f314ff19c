#include "epifuse/Sizes/Extent.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <compare>
#include <numeric>

using llvm::ArrayRef;

namespace epifuse {

using Term = Extent::Term;
using Terms = llvm::SmallVector<Term, 1>;

static std::strong_ordering compare(const Extent &a, const Extent &b);

/// Multiplying two terms by a third keeps their order, which long division
/// relies on.
static std::strong_ordering compareFactors(const Term &a, const Term &b) {
  if (a.sizes.size() != b.sizes.size())
    return b.sizes.size() <=> a.sizes.size();
  for (auto [x, y] : llvm::zip_equal(a.sizes, b.sizes))
    if (x != y)
      return x <=> y;
  if (a.floors.size() != b.floors.size())
    return b.floors.size() <=> a.floors.size();
  for (auto [x, y] : llvm::zip_equal(a.floors, b.floors))
    if (auto order = compare(x, y); std::is_neq(order))
      return order;
  return std::strong_ordering::equal;
}

static std::strong_ordering compare(const Extent &a, const Extent &b) {
  for (auto [x, y] : llvm::zip(a.terms, b.terms)) {
    if (auto order = compareFactors(x, y); std::is_neq(order))
      return order;
    if (x.scale != y.scale)
      return x.scale <=> y.scale;
  }
  return std::pair(a.terms.size(), a.divisor) <=>
         std::pair(b.terms.size(), b.divisor);
}

static bool precedes(const Extent &a, const Extent &b) {
  return std::is_lt(compare(a, b));
}

static size_t countParts(const Extent &extent) {
  size_t parts = 0;
  for (const Term &term : extent.terms) {
    parts += 1 + term.sizes.size();
    for (const Extent &floor : term.floors)
      parts += countParts(floor);
  }
  return parts;
}

static Extent overflowed() {
  Extent extent(0);
  extent.divisor = 0;
  return extent;
}

static Extent normalize(Terms terms, int64_t divisor) {
  llvm::sort(terms, [](const Term &a, const Term &b) {
    return std::is_lt(compareFactors(a, b));
  });
  Extent sum(0);
  for (Term &term : terms) {
    if (sum.terms.empty() ||
        std::is_neq(compareFactors(sum.terms.back(), term)))
      sum.terms.push_back(std::move(term));
    else if (int64_t &scale = sum.terms.back().scale;
             llvm::AddOverflow(scale, term.scale, scale))
      return overflowed();
  }
  llvm::erase_if(sum.terms, [](const Term &term) { return term.scale == 0; });

  int64_t common = divisor;
  for (const Term &term : sum.terms) {
    // It has no absolute value.
    if (term.scale == INT64_MIN)
      return overflowed();
    common = std::gcd(common, term.scale);
  }
  if (divisor == 0 || countParts(sum) > Extent::kMostParts)
    return overflowed();
  for (Term &term : sum.terms)
    term.scale /= common;
  sum.divisor = divisor / common;
  return sum;
}

Extent::Extent(int64_t value) {
  if (value != 0)
    terms.emplace_back().scale = value;
}

Extent Extent::ofSize(unsigned size) {
  Extent extent;
  extent.terms.front().sizes.push_back(size);
  return extent;
}

bool Extent::hasNegativeTerms() const {
  return llvm::any_of(terms, [](const Term &term) { return term.scale < 0; });
}

llvm::SmallVector<unsigned> Extent::sizes() const {
  llvm::SmallVector<unsigned> all;
  for (const Term &term : terms) {
    llvm::append_range(all, term.sizes);
    for (const Extent &floor : term.floors)
      all.append(floor.sizes());
  }
  llvm::sort(all);
  all.erase(llvm::unique(all), all.end());
  return all;
}

Extent Extent::dividend() const {
  Extent sum = *this;
  sum.divisor = isValid();
  return sum;
}

int64_t Extent::evaluate(ArrayRef<int64_t> sizeValues) const {
  bool overflows = !isValid();
  int64_t sum = 0;
  for (const Term &term : terms) {
    int64_t product = term.scale;
    for (unsigned size : term.sizes)
      overflows |= llvm::MulOverflow(product, sizeValues[size], product) != 0;
    for (const Extent &floor : term.floors) {
      int64_t factor = floor.evaluate(sizeValues);
      overflows |=
          factor == INT64_MAX || llvm::MulOverflow(product, factor, product);
    }
    overflows |= llvm::AddOverflow(sum, product, sum) != 0;
  }
  if (overflows)
    return INT64_MAX;
  return divisor == 1 ? sum : llvm::divideFloorSigned(sum, divisor);
}

Extent Extent::substitute(llvm::function_ref<Extent(unsigned)> valueOf) const {
  if (std::optional<unsigned> size = asSize())
    return valueOf(*size);
  if (isStatic() || !isValid())
    return *this;
  Extent sum(0);
  for (const Term &term : terms) {
    Extent product(term.scale);
    for (unsigned size : term.sizes)
      product = product * valueOf(size);
    for (const Extent &floor : term.floors)
      product = product * floorDivide(floor.dividend().substitute(valueOf),
                                      floor.divisor);
    sum = sum + product;
  }
  return divide(sum, divisor).value_or(overflowed());
}

std::string
Extent::describe(llvm::function_ref<std::string(unsigned)> nameOf) const {
  if (terms.empty())
    return isValid() ? "0" : "?";
  std::string text;
  for (const Term &term : terms) {
    uint64_t magnitude = llvm::AbsoluteValue(term.scale);
    llvm::SmallVector<std::string> factors;
    if (magnitude != 1 || term.isStatic())
      factors.push_back(llvm::utostr(magnitude));
    for (unsigned size : term.sizes)
      factors.push_back(nameOf(size));
    bool standsAlone = factors.empty() && term.floors.size() == 1;
    for (const Extent &floor : term.floors)
      factors.push_back(standsAlone ? floor.describe(nameOf)
                                    : "(" + floor.describe(nameOf) + ")");
    if (text.empty())
      text = term.scale < 0 ? "-" : "";
    else
      text += term.scale < 0 ? " - " : " + ";
    text += llvm::join(factors, "*");
  }
  if (divisor == 1)
    return text;
  return (terms.size() > 1 ? "(" + text + ")" : text) + "/" +
         llvm::itostr(divisor);
}

bool operator==(const Extent &a, const Extent &b) {
  return std::is_eq(compare(a, b));
}

Extent operator+(const Extent &a, const Extent &b) {
  int64_t divisor = 0;
  if (llvm::MulOverflow(a.divisor, b.divisor, divisor))
    return overflowed();
  Terms terms;
  for (auto [own, other] : {std::pair(&a, &b), std::pair(&b, &a)})
    for (const Term &term : own->terms)
      if (llvm::MulOverflow(term.scale, other->divisor,
                            terms.emplace_back(term).scale))
        return overflowed();
  return normalize(std::move(terms), divisor);
}

Extent operator-(const Extent &a, const Extent &b) { return a + b * -1; }

Extent operator*(const Extent &a, const Extent &b) {
  int64_t divisor = 0;
  if (llvm::MulOverflow(a.divisor, b.divisor, divisor))
    return overflowed();
  Terms terms;
  for (const Term &x : a.terms)
    for (const Term &y : b.terms) {
      Term &term = terms.emplace_back();
      if (llvm::MulOverflow(x.scale, y.scale, term.scale))
        return overflowed();
      std::ranges::merge(x.sizes, y.sizes, std::back_inserter(term.sizes));
      std::ranges::merge(x.floors, y.floors, std::back_inserter(term.floors),
                         precedes);
    }
  return normalize(std::move(terms), divisor);
}

Extent productOf(ArrayRef<Extent> factors) {
  return std::accumulate(factors.begin(), factors.end(), Extent(1),
                         std::multiplies());
}

Extent floorDivide(const Extent &a, int64_t divisor) {
  if (!a.isValid() || llvm::MulOverflow(a.divisor, divisor, divisor))
    return overflowed();

  // floor((floor(x / d) + y) / e) is floor((x + d y) / (d e)), so a chain of
  // strides is one division.
  for (const Term &term : a.terms) {
    if (term.scale != 1 || !term.sizes.empty() || term.floors.size() != 1)
      continue;
    const Extent &inner = term.floors.front();
    Extent others = a.dividend() - normalize({term}, 1);
    if (llvm::MulOverflow(divisor, inner.divisor, divisor))
      return overflowed();
    return floorDivide(inner.dividend() + others * inner.divisor, divisor);
  }

  // Whole multiples of the divisor need no rounding.
  Terms whole = a.terms;
  Terms rest = a.terms;
  int64_t common = divisor;
  for (auto [quotient, remainder] : llvm::zip_equal(whole, rest)) {
    quotient.scale = llvm::divideFloorSigned(quotient.scale, divisor);
    remainder.scale = llvm::mod(remainder.scale, divisor);
    if (!remainder.isStatic())
      common = std::gcd(common, remainder.scale);
  }
  if (common != divisor) {
    for (Term &term : rest)
      term.scale /= common;
    whole.emplace_back().floors.push_back(
        normalize(std::move(rest), divisor / common));
  }
  return normalize(std::move(whole), 1);
}

std::optional<Extent> divide(const Extent &a, const Extent &b) {
  if (b.terms.empty() || b.terms.front().scale == INT64_MIN ||
      (a.terms.empty() && !b.isStatic()))
    return std::nullopt;
  const Term &leading = b.terms.front();
  Extent quotient(0);
  Extent rest = a;
  while (!rest.terms.empty() && quotient.isValid()) {
    const Term &next = rest.terms.front();
    if (!std::ranges::includes(next.sizes, leading.sizes) ||
        !std::ranges::includes(next.floors, leading.floors, precedes))
      return std::nullopt;
    Term term;
    term.scale = next.scale;
    std::ranges::set_difference(next.sizes, leading.sizes,
                                std::back_inserter(term.sizes));
    std::ranges::set_difference(next.floors, leading.floors,
                                std::back_inserter(term.floors), precedes);
    Extent part =
        normalize({term}, rest.divisor) *
        normalize(Extent(leading.scale < 0 ? -b.divisor : b.divisor).terms,
                  std::abs(leading.scale));
    quotient = quotient + part;
    rest = rest - part * b;
  }
  if (!quotient.isValid() || !rest.isValid())
    return std::nullopt;
  return quotient;
}

} // namespace epifuse
