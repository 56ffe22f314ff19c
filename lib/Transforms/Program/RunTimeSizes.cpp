#include "RunTimeSizes.h"

#include "epifuse/Codegen/Emit/Views.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace epifuse {

RunTimeSizes::RunTimeSizes(Emitter &b, const Target &target,
                           ArrayRef<Value> given)
    : b(b), largest(llvm::maxIntN(target.instructions.pointerBits)) {
  // A quarter of the address space leaves room to round a size up. Negative
  // sizes are larger still, as unsigned numbers.
  Value any;
  for (Value size : given) {
    if (!size) {
      values.push_back(0);
      continue;
    }
    values.emplace_back(b,
                        arith::IndexCastOp::create(b, b.getIndexType(), size));
    any = any ? arith::OrIOp::create(b, any, size) : size;
  }
  if (any) {
    Value limit = arith::ConstantIntOp::create(b, largest / 2, 64);
    invalid = {b,
               arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, any, limit)};
  }
}

Index RunTimeSizes::once(Operator name, Index x, Index y,
                         function_ref<Index()> emit) {
  std::tuple key(name, x.fold(b).getOpaqueValue(), y.fold(b).getOpaqueValue());
  if (auto known = results.find(key); known != results.end())
    return known->second;
  return results.emplace(key, emit()).first->second;
}

Index RunTimeSizes::checked(Index size) {
  if (std::optional<int64_t> known = size.constant(); known && *known > largest)
    size = -1;
  invalid = invalid || size < 0;
  return size.constant() ? max(size, 0) : size;
}

Index RunTimeSizes::checkedSum(Index x, Index y) {
  if (x.is(0) || y.is(0))
    return x + y;
  return once(Operator::Sum, x, y, [&] { return checked(x + y); });
}

Index RunTimeSizes::checkedProduct(Index x, Index y) {
  if (x.is(0) || x.is(1) || y.is(0) || y.is(1))
    return x * y;
  if (x.constant())
    std::swap(x, y);
  return once(Operator::Product, x, y, [&]() -> Index {
    if (std::optional<int64_t> factor = y.constant()) {
      invalid = invalid || x > largest / *factor;
      return x.constant() && invalid.is(true) ? 0 : x * y;
    }
    auto wide = arith::MulUIExtendedOp::create(b, x.get(b), y.get(b));
    invalid = invalid || !equal({b, wide.getHigh()}, 0);
    return checked({b, wide.getLow()});
  });
}

Index RunTimeSizes::checkedBytes(ArrayRef<Index> shape, Type elementType) {
  Index elements = 1;
  for (Index size : shape)
    elements = checkedProduct(elements, size);
  return checkedProduct(elements, bytesOf(elementType));
}

Index RunTimeSizes::greater(Index x, Index y) {
  if (x.is(0) || y.is(0))
    return x + y;
  return once(Operator::Greater, x, y, [&] { return max(x, y); });
}

Index RunTimeSizes::valueOf(const Extent &extent) {
  Index added = 0;
  Index subtracted = 0;
  for (const Extent::Term &term : extent.terms) {
    Index product = checked(std::abs(term.scale));
    for (unsigned size : term.sizes)
      product = checkedProduct(product, values[size]);
    for (const Extent &floor : term.floors)
      product = checkedProduct(product, valueOf(floor));
    Index &sum = term.scale < 0 ? subtracted : added;
    sum = checkedSum(sum, product);
  }
  if (!subtracted.is(0))
    added = once(Operator::Difference, added, subtracted,
                 [&] { return checked(added - subtracted); });
  if (extent.divisor > largest)
    return 0;
  return once(Operator::Quotient, added, extent.divisor,
              [&] { return added / extent.divisor; });
}

Indices RunTimeSizes::valuesOf(ArrayRef<Extent> shape) {
  return llvm::map_to_vector<4>(
      shape, [&](const Extent &extent) { return valueOf(extent); });
}

Index RunTimeSizes::withoutRepeats(function_ref<Index()> emit) {
  Block &block = *b.getInsertionBlock();
  Operation *before = block.empty() ? nullptr : &block.back();
  OpFoldResult result = emit().fold(b);
  auto first = before ? std::next(before->getIterator()) : block.begin();
  for (Operation &op :
       llvm::make_early_inc_range(llvm::make_range(first, block.end()))) {
    Operation *same = emitted.findOrAdd(&op);
    if (!same)
      continue;
    if (result == OpFoldResult(op.getResult(0)))
      result = same->getResult(0);
    op.replaceAllUsesWith(same);
    op.erase();
  }
  return Index::unfold(b, result);
}

} // namespace epifuse
