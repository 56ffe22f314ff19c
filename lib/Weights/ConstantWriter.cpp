#include "ConstantWriter.h"

#include "epifuse/Support/Constants.h"
#include "epifuse/Weights/PackedLayout.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace epifuse {

ArrayRef<char> elementsOf(ElementsAttr value) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value))
    return resource.getData();
  return cast<DenseElementsAttr>(value).getRawData();
}

namespace {
class PanelWriter {
public:
  PanelWriter(ElementsAttr value, PanelsAttr panels)
      : elements(elementsOf(value).data()),
        sizes(value.getShapedType().getShape()),
        strides(computeSuffixProduct(sizes)),
        layout(PackedLayout::of(value.getShapedType(), panels)),
        width(panels.getWidth()),
        depth(layout.depth ? sizes[*layout.depth] : 1),
        columns(layout.column ? sizes[*layout.column] : 1),
        paddedColumns(llvm::alignTo(columns, width)),
        rows(llvm::divideCeilSigned(depth, layout.elementDepth)),
        elementBytes(layout.element.getIntOrFloatBitWidth() / CHAR_BIT),
        valueBytes(bytesOf(layout.given)) {
    for (unsigned dimension : layout.batch)
      matrices *= sizes[dimension];
    bool isSplat = isa<SplatElementsAttr>(value);
    for (int64_t &stride : strides)
      stride *= isSplat ? 0 : valueBytes;
    depthStride = layout.depth ? strides[*layout.depth] : 0;
    columnStride = layout.column ? strides[*layout.column] : 0;
  }

  uint64_t bytes() const {
    return llvm::alignTo(panelBytes(), sizeof(int32_t)) +
           sumCount() * sizeof(int32_t) + kTrailerBytes;
  }

  void write(llvm::raw_ostream &stream) const {
    std::vector<uint32_t> sums(sumCount());
    std::vector<char> row(width * elementBytes);
    for (int64_t matrix = 0; matrix < matrices; ++matrix)
      for (int64_t column = 0; column < columns; column += width) {
        const char *panel = startOf(matrix) + column * columnStride;
        int64_t count = std::min(width, columns - column);
        llvm::fill(row, 0);
        for (int64_t k = 0; k < depth; k += layout.elementDepth) {
          fillRow(row.data(), panel, k, count,
                  sums.empty() ? nullptr
                               : &sums[matrix * paddedColumns + column]);
          stream.write(row.data(), row.size());
        }
      }
    stream.write_zeros(
        llvm::offsetToAlignment(panelBytes(), llvm::Align::Of<int32_t>()));
    stream.write(reinterpret_cast<const char *>(sums.data()),
                 sums.size() * sizeof(int32_t));
    stream.write_zeros(kTrailerBytes);
  }

private:
  uint64_t panelBytes() const {
    return matrices * rows * paddedColumns * elementBytes;
  }
  uint64_t sumCount() const {
    return layout.hasColumnSums ? matrices * paddedColumns : 0;
  }

  const char *startOf(int64_t matrix) const {
    const char *start = elements;
    for (unsigned dimension : llvm::reverse(layout.batch)) {
      start += matrix % sizes[dimension] * strides[dimension];
      matrix /= sizes[dimension];
    }
    return start;
  }

  /// The bits that stand for row `k` of a column, which is 0 past its end.
  uint32_t storedBits(const char *column, int64_t k) const {
    uint32_t bits = 0;
    if (k < depth)
      std::memcpy(&bits, column + k * depthStride, valueBytes);
    if (isNibble(layout.given))
      return (layout.given == ElementType::I4 ? bits + kNibbleBias : bits) & 15;
    return k < depth && layout.given == ElementType::U8 ? bits ^ 0x80 : bits;
  }

  void fillRow(char *row, const char *panel, int64_t k, int64_t count,
               uint32_t *sums) const {
    if (layout.elementDepth == 1 && !sums && columnStride == elementBytes &&
        layout.given != ElementType::U8) {
      std::memcpy(row, panel + k * depthStride, count * elementBytes);
      return;
    }
    int64_t valueBits = elementBytes * CHAR_BIT / layout.elementDepth;
    int64_t half = layout.elementDepth / 2;
    for (int64_t n = 0; n < count; ++n) {
      uint64_t element = 0;
      for (int64_t part = 0; part < layout.elementDepth; ++part) {
        uint32_t bits = storedBits(panel + n * columnStride, k + part);
        int64_t place =
            layout.splitsNibbles ? part % half * 2 + part / half : part;
        element |= uint64_t{bits} << place * valueBits;
        if (sums)
          sums[n] += llvm::SignExtend32<CHAR_BIT>(bits);
      }
      std::memcpy(row + n * elementBytes, &element, elementBytes);
    }
  }

  const char *elements;
  ArrayRef<int64_t> sizes;
  /// In bytes.
  SmallVector<int64_t> strides;
  PackedLayout layout;
  int64_t width;
  int64_t depth;
  int64_t columns;
  int64_t paddedColumns;
  /// Of a panel.
  int64_t rows;
  int64_t elementBytes;
  int64_t valueBytes;
  int64_t matrices = 1;
  int64_t depthStride = 0;
  int64_t columnStride = 0;
};
} // namespace

uint64_t writtenBytesOf(ElementsAttr value, PanelsAttr panels) {
  return panels ? PanelWriter(value, panels).bytes()
                : storedBytesOf(value.getShapedType());
}

void writeConstant(llvm::raw_ostream &stream, ElementsAttr value,
                   PanelsAttr panels) {
  if (panels)
    return PanelWriter(value, panels).write(stream);
  ArrayRef<char> elements = elementsOf(value);
  int64_t copies = isa<SplatElementsAttr>(value) ? value.getNumElements() : 1;
  for (int64_t copy = 0; copy < copies; ++copy)
    stream.write(elements.data(), elements.size());
}

} // namespace epifuse
