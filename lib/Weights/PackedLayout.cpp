#include "epifuse/Weights/PackedLayout.h"

#include "epifuse/Dialect/Interface.h"

using namespace mlir;

namespace epifuse {

PackedLayout PackedLayout::forRows(unsigned rank, Type element,
                                   ElementType given) {
  PackedLayout layout{.given = given, .element = element};
  layout.batch = llvm::to_vector(llvm::seq(rank));
  if (!layout.batch.empty())
    layout.column = layout.batch.pop_back_val();
  if (!layout.batch.empty())
    layout.depth = layout.batch.pop_back_val();
  return layout;
}

PackedLayout PackedLayout::forPanels(unsigned rank,
                                     std::optional<unsigned> depth,
                                     std::optional<unsigned> column) {
  PackedLayout layout{.inPanels = true, .depth = depth, .column = column};
  for (unsigned dimension : llvm::seq(rank))
    if (dimension != depth && dimension != column)
      layout.batch.push_back(dimension);
  return layout;
}

PackedLayout PackedLayout::of(ShapedType type, PanelsAttr panels) {
  PackedLayout layout =
      forPanels(type.getRank(), panels.getDepth(), panels.getColumn());
  layout.given = elementTypeOf(type, panels.getIsUnsigned());
  layout.element = panels.getElement();
  layout.elementDepth = panels.getElementDepth();
  layout.splitsNibbles = panels.getSplitsNibbles();
  layout.hasColumnSums = panels.getColumnSums();
  return layout;
}

PanelsAttr PackedLayout::toAttribute(int64_t width) const {
  return PanelsAttr::get(element.getContext(), width, element, depth, column,
                         elementDepth, isUnsignedInteger(given), hasColumnSums,
                         splitsNibbles);
}

} // namespace epifuse
