#include "Blocks.h"

#include "../Quantized.h"
#include "Product.h"
#include "epifuse/Sizes/Materialize.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/MathExtras.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

using layers::Activations;

/// A run-time size must be filled by whole blocks.
static bool endsShort(const Blocks &blocks) {
  const Extent &size = blocks.integers.shape[blocks.axis];
  return size.isStatic() && size.value() % blocks.length != 0;
}

Quantization spreadBlocks(TensorBuilder &build, const Blocks &blocks) {
  const Tensor &integers = blocks.integers;
  size_t axis = blocks.axis;
  auto refuse = [&] {
    return Quantization{
        build.fail("it needs a scale for each block of " +
                   Twine(blocks.length) + " along the axis " + Twine(axis) +
                   " of " + build.describe(integers.shape) + ", but has " +
                   build.describe(blocks.scale.shape))};
  };
  if (build.hasFailed() || blocks.scale.rank() != integers.rank())
    return refuse();
  Extent size = integers.shape[axis];
  Extent count = blocks.scale.shape[axis];
  bool isShort = endsShort(blocks);
  if (isShort ? !build.equate(count, (size.value() / blocks.length) + 1)
              : !build.equate(size, build.product({count, blocks.length})))
    return refuse();

  Shape each = integers.shape;
  each[axis] = count;
  Shape split = each;
  each.insert(each.begin() + axis + 1, Extent{1});
  split.insert(split.begin() + axis + 1, Extent{blocks.length});
  auto spread = [&](const Tensor &part) {
    if (!part)
      return part;
    Tensor placed = build.reshape(part, each);
    if (!isShort)
      return placed;
    Shape padded = integers.shape;
    padded[axis] = build.product({count, blocks.length});
    return build.slice(build.reshape(build.broadcastTo(placed, split), padded),
                       axis, 0, size);
  };
  return {isShort ? integers : build.reshape(integers, split),
          spread(blocks.scale), spread(blocks.zero)};
}

Tensor dequantizeBlocks(TensorBuilder &build, const Blocks &blocks,
                        ElementType type) {
  Blocks narrow = blocks;
  narrow.zero = widenNibbles(build, blocks.zero);
  // A product widens the scales as it reads them.
  if (type != ElementType::F32)
    narrow.scale = convert(build, blocks.scale, type);
  Blocks wide = narrow;
  wide.integers = widenNibbles(build, blocks.integers);
  Tensor floats = dequantize(build, spreadBlocks(build, wide), type);
  return withOrigin(build.reshape(floats, blocks.integers.shape),
                    {Origin::Convert,
                     {narrow.integers, narrow.scale, narrow.zero},
                     {static_cast<int64_t>(blocks.axis), blocks.length}});
}

static Blocks permute(TensorBuilder &build, Blocks blocks,
                      ArrayRef<int64_t> order) {
  for (Tensor *part : {&blocks.integers, &blocks.scale, &blocks.zero})
    if (*part)
      *part = build.permute(*part, order);
  blocks.axis =
      llvm::find(order, static_cast<int64_t>(blocks.axis)) - order.begin();
  return blocks;
}

std::optional<Blocks> blocksOf(TensorBuilder &build, const Tensor &tensor) {
  if (const Tensor *source = sourceOf(tensor, Origin::Permute))
    if (std::optional<Blocks> blocks = blocksOf(build, *source))
      return permute(build, *blocks, tensor.origin->axes);
  if (!sourceOf(tensor, Origin::Convert) || tensor.origin->axes.empty())
    return std::nullopt;
  const Origin &origin = *tensor.origin;
  return Blocks{origin.inputs[0], origin.inputs[1], origin.inputs[2],
                static_cast<size_t>(origin.axes[0]), origin.axes[1]};
}

static Tensor multiplyBlocks(TensorBuilder &build, const Tensor &left,
                             const Blocks &right, Activations activations) {
  // This one checks the shapes, and is dropped for lack of a use.
  Tensor plain =
      build.matmul(left, convert(build, right.integers, ElementType::F32));
  if (build.hasFailed())
    return {};
  return build.layer(
      {left, right.integers, right.scale, right.zero}, ElementType::F32,
      plain.shape, [&](ArrayBuilder &arrays, ArrayRef<Value> x) {
        return layers::multiplyQuantized(
            arrays, x[0],
            {x[1], x[2], x[3], isUnsignedInteger(right.integers.type),
             endsShort(right) ? right.length : 0},
            activations);
      });
}

Tensor multiplyIfBlocks(TensorBuilder &build, const Tensor &left,
                        const Tensor &right) {
  std::optional<Blocks> blocks = blocksOf(build, right);
  if (!blocks || build.hasFailed() || blocks->axis + 2 != right.rank() ||
      bytesOf(blocks->integers.type) != 1 ||
      llvm::is_contained(right.shape, Extent{0}))
    return {};
  return multiplyBlocks(build, left, *blocks, Activations::Floats);
}

/// The first codes of each row of the bytes `packed`, low bits first, as an
/// array of `shape`. With `centers`, they are signed, less half their range.
static Tensor unpack(TensorBuilder &build, const Tensor &packed,
                     const Shape &shape, int64_t bits, bool centers) {
  ElementType type = centers ? ElementType::I8 : ElementType::U8;
  if (bits == 4)
    type = centers ? ElementType::I4 : ElementType::U4;
  if (build.hasFailed() || !packed.data || packed.type != ElementType::U8)
    return build.fail("its packed inputs must be constants of uint8");
  llvm::Expected<Array> codes = Array::allocate(type, staticShapeOf(shape));
  if (!codes || codes->elementCount() == 0)
    return build.constant(std::move(codes));
  size_t count = codes->shape().back();
  size_t rows = codes->elementCount() / count;
  size_t stride = packed.data->elementCount() / rows;
  int middle = centers ? 1 << (bits - 1) : 0;
  char *next = codes->bytes().data();
  for (size_t row : llvm::seq(rows)) {
    const uint8_t *bytes = &packed.data->elements<uint8_t>()[row * stride];
    for (size_t index : llvm::seq(count)) {
      int code = bits == 4 ? (bytes[index / 2] >> (index % 2 * 4)) & 0xf
                           : bytes[index];
      *next++ = static_cast<char>(code - middle);
    }
  }
  return build.constant(std::move(codes));
}

static int64_t readBits(const Call &call) {
  int64_t bits = call.integer("bits", 4);
  if (bits != 4 && bits != 8)
    call.build.fail("its bits must be 4 or 8, not " + Twine(bits));
  return bits;
}

static int64_t bytesFor(int64_t codes, int64_t bits) {
  return llvm::divideCeilSigned(codes * bits, 8);
}

/// Older files have a vector where newer ones have a matrix.
static Tensor asRows(TensorBuilder &build, const Tensor &tensor,
                     const Shape &shape, StringRef what) {
  if (build.product(tensor.shape) != build.product(shape))
    build.expect(tensor, shape, what);
  return build.reshape(tensor, shape);
}

/// Constant floats as bytes, or nothing if one is no code of `bits`.
static Tensor asCodes(TensorBuilder &build, const Tensor &floats,
                      int64_t bits) {
  if (!floats.data ||
      !all_of(llvm::seq(floats.data->elementCount()), [&](size_t index) {
        double value = floats.data->valueAt(index);
        return value == std::floor(value) && value >= 0 && value < (1 << bits);
      }))
    return {};
  return build.constant(floats.data->convertTo(ElementType::U8, ""));
}

/// The sums of the blocks of each row, in f32.
static Tensor sumBlocks(TensorBuilder &build, const Tensor &x, int64_t count,
                        int64_t length) {
  Tensor padded = convert(build, x, ElementType::F32);
  if (Extent missing = Extent{count * length} - x.shape.back(); missing != 0)
    padded = pad(build, padded, x.rank() - 1, 0, missing, build.scalar(0));
  Shape split = x.shape;
  split.back() = count;
  split.push_back(length);
  auto plus = [](ImplicitLocOpBuilder &b, ValueRange terms) -> Value {
    return arith::AddFOp::create(b, terms[0], terms[1]);
  };
  return build.reduce(
      build.reshape(padded, split), std::ssize(x.shape), /*keeps=*/false,
      [&](ArrayBuilder &arrays, Value blocks, ArrayRef<int64_t> axes) {
        return arrays.reduce(blocks, axes, arrays.scalar(0, ElementType::F32),
                             plus);
      });
}

static Tensor matMulNBits(Call &call) {
  constexpr int64_t kInt8Accuracy = 4;
  TensorBuilder &build = call.build;
  call.refuseInput(4, "g_idx");
  if (call.integer("weight_prepacked", 0) != 0)
    return build.fail("its weight_prepacked is not supported");
  int64_t bits = readBits(call);
  int64_t depth = call.integer("K", 0);
  int64_t columns = call.integer("N", 0);
  int64_t length = call.integer("block_size", 0);
  auto isSize = [](int64_t size) { return size > 0 && size <= INT32_MAX; };
  if (!isSize(depth) || !isSize(columns) || !isSize(length) || length % 2 != 0)
    return build.fail("it needs a positive K and N, and an even block_size");
  if (!call.areFloats({call[0], call[2], call[5]}))
    return {};

  int64_t count = llvm::divideCeilSigned(depth, length);
  Shape each = {columns, count};
  Tensor scale = asRows(build, call[2], each, "its scales");
  Tensor zero;
  Tensor fractions;
  if (call[3] && isFloat(call[3].type)) {
    Tensor floats = asRows(build, call[3], each, "its zero points");
    zero = asCodes(build, floats, bits);
    fractions = zero ? Tensor() : floats;
  } else if (call[3]) {
    Tensor packed = asRows(build, call[3], {columns, bytesFor(count, bits)},
                           "its zero points");
    zero = widenNibbles(build, unpack(build, packed, each, bits, false));
  }
  Tensor packed = asRows(
      build, call[1], {columns, count, bytesFor(length, bits)}, "its weights");
  Tensor codes = unpack(build, packed, {columns, depth}, bits, !zero);
  if (build.hasFailed())
    return {};

  Tensor product = multiplyBlocks(
      build, call[0], permute(build, {codes, scale, zero, 1, length}, {1, 0}),
      call.integer("accuracy_level", 0) == kInt8Accuracy
          ? Activations::Quantized
          : Activations::Floats);
  // A zero point between two codes shifts all of its block's weights alike.
  if (fractions && product) {
    Tensor steps = subtract(build, build.scalar(1 << (bits - 1)), fractions);
    Tensor shifts = transposeMatrices(build, multiply(build, steps, scale));
    Tensor correction =
        build.matmul(sumBlocks(build, call[0], count, length), shifts);
    if (Operation *op =
            correction.value ? correction.value.getDefiningOp() : nullptr)
      op->setAttr(layers::kKeepsFloatsAttr, UnitAttr::get(op->getContext()));
    product = add(build, product, correction);
  }
  return convert(build, addBias(build, product, call[5], /*isInteger=*/false),
                 call[0].type);
}

static Tensor gatherBlockQuantized(Call &call) {
  TensorBuilder &build = call.build;
  Blocks table{call[0], call[2], call[3],
               call.resolve(call.integer("quantize_axis", 1), call[0].rank()),
               call.integer("block_size", 128)};
  size_t axis = call.resolve(call.integer("gather_axis", 0), call[0].rank());
  if (!call.areFloats(table.scale) || !call[0].data || table.length <= 0 ||
      table.scale.rank() != call[0].rank() || !isStatic(table.scale.shape))
    return build.fail("it needs a constant table, scales of its rank, and a "
                      "positive block_size");
  // Bytes hold codes along the last axis.
  if (call[0].type == ElementType::U8) {
    int64_t bits = readBits(call);
    if (build.hasFailed())
      return {};
    Shape shape = call[0].shape;
    shape.back() = shape.back() * (8 / bits);
    table.integers = unpack(build, call[0], shape, bits, !table.zero);
    if (table.zero) {
      Shape bytes = table.scale.shape;
      bytes.back() = bytesFor(bytes.back().value(), bits);
      build.expect(table.zero, bytes, "its zero points");
      table.zero = unpack(build, table.zero, table.scale.shape, bits, false);
    }
  }
  Tensor floats = dequantizeBlocks(build, table, table.scale.type);
  return build.hasFailed() ? Tensor() : lookUp(build, floats, axis, call[1]);
}

ArrayRef<Op> blockOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"com.microsoft.GatherBlockQuantized", gatherBlockQuantized},
      {"com.microsoft.MatMulNBits", matMulNBits},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
