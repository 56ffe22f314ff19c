#include "Layout.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>

using namespace llvm;

namespace epifuse {

Layout Layout::inOrder(ArrayRef<Extent> shape) {
  Layout layout;
  for (const Extent &size : shape) {
    Parts &axis = layout.axes.emplace_back();
    if (size == 1)
      continue;
    axis.push_back(layout.parts.size());
    layout.parts.push_back(size);
  }
  return layout;
}

SymbolicShape Layout::sizesOf(ArrayRef<unsigned> numbers) const {
  return map_to_vector<4>(numbers, [&](unsigned part) { return parts[part]; });
}

SymbolicShape Layout::storedShape() const {
  return map_to_vector<4>(
      axes, [&](const Parts &axis) { return productOf(sizesOf(axis)); });
}

Parts Layout::storedOrder() const {
  Parts order;
  for (const Parts &axis : axes)
    order.append(axis);
  return order;
}

bool Layout::isInOrder() const { return is_sorted(storedOrder()); }

unsigned Layout::axisOf(unsigned part) const {
  const Parts *found = find_if(
      axes, [&](const Parts &axis) { return is_contained(axis, part); });
  return static_cast<unsigned>(found - axes.begin());
}

/// What is left of `whole` once `factor` is taken out, if that is sure to be a
/// whole number.
static std::optional<Extent> takeOut(const Extent &whole,
                                     const Extent &factor) {
  if (whole == factor)
    return 1;
  std::optional<Extent> rest = divide(whole, factor);
  return rest && rest->divisor == 1 ? rest : std::nullopt;
}

std::optional<SmallVector<Parts>> Layout::align(ArrayRef<Extent> shape) {
  SymbolicShape finer;
  SmallVector<Parts> runs(shape.size());
  SmallVector<Parts> pieces(parts.size());
  SymbolicShape left = parts;
  size_t next = 0;
  for (auto [size, run] : zip(shape, runs)) {
    // A product of sums has no quotients, so it is compared as a whole.
    size_t end = next;
    while (end < left.size() &&
           productOf(ArrayRef(left).slice(next, end - next)) != size)
      ++end;
    bool takesWholeParts =
        productOf(ArrayRef(left).slice(next, end - next)) == size;
    for (Extent rest = size; takesWholeParts ? next < end : rest != 1;) {
      if (next == left.size())
        return std::nullopt;
      run.push_back(finer.size());
      pieces[next].push_back(finer.size());
      if (takesWholeParts) {
        finer.push_back(left[next++]);
      } else if (std::optional<Extent> more = takeOut(rest, left[next])) {
        finer.push_back(left[next++]);
        rest = *more;
      } else if (std::optional<Extent> spare = takeOut(left[next], rest)) {
        finer.push_back(std::exchange(rest, 1));
        left[next] = *spare;
      } else {
        return std::nullopt;
      }
    }
  }
  if (next != left.size())
    return std::nullopt;
  parts = finer;
  for (Parts &axis : axes)
    for (unsigned part : std::exchange(axis, {}))
      axis.append(pieces[part]);
  return runs;
}

void Layout::isolate(ArrayRef<unsigned> run) {
  if (run.empty())
    return;
  unsigned longest = *std::ranges::max_element(run, {}, [&](unsigned part) {
    return parts[part].isStatic() ? parts[part].value() : INT64_MAX;
  });
  for (const Parts &axis : std::exchange(axes, {})) {
    Parts others;
    for (unsigned part : axis) {
      if (!is_contained(run, part))
        others.push_back(part);
      if (part != longest)
        continue;
      if (!others.empty())
        axes.push_back(std::exchange(others, {}));
      axes.emplace_back(run);
    }
    if (!others.empty() || axis.empty())
      axes.push_back(others);
  }
}

} // namespace epifuse
