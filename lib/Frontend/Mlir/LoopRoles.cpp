#include "LoopRoles.h"

#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace epifuse {

/// The loop and the factor of `loop * factor`, if that is above 0.
static std::optional<std::pair<unsigned, int64_t>> matchTerm(AffineExpr term) {
  int64_t factor = 1;
  if (term.getKind() == AffineExprKind::Mul) {
    auto product = cast<AffineBinaryOpExpr>(term);
    auto constant = dyn_cast<AffineConstantExpr>(product.getRHS());
    factor = constant ? constant.getValue() : 0;
    term = product.getLHS();
  }
  auto loop = dyn_cast<AffineDimExpr>(term);
  if (!loop || factor <= 0)
    return std::nullopt;
  return std::pair(loop.getPosition(), factor);
}

static bool findImageAndFilter(linalg::LinalgOp op, LoopRoles &found) {
  for (OpOperand *input : op.getDpsInputOperands()) {
    if (op.isScalar(input))
      continue;
    bool slides = !op.getMatchingIndexingMap(input).isProjectedPermutation();
    if (std::exchange(slides ? found.image : found.filter, input))
      return false;
  }
  return found.image && found.filter;
}

std::optional<LoopRoles> findLoopRoles(linalg::LinalgOp op) {
  LoopRoles found;
  if (op.getNumDpsInits() != 1 || !findImageAndFilter(op, found))
    return std::nullopt;
  AffineMap filter = op.getMatchingIndexingMap(found.filter);
  AffineMap result = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  if (!result.isProjectedPermutation())
    return std::nullopt;

  llvm::SmallBitVector seen(op.getNumLoops());
  auto isNew = [&](unsigned loop) {
    return !seen[loop] && seen.set(loop)[loop];
  };
  for (auto [axis, index] :
       llvm::enumerate(op.getMatchingIndexingMap(found.image).getResults())) {
    if (auto plain = dyn_cast<AffineDimExpr>(index)) {
      unsigned loop = plain.getPosition();
      bool isKept = result.isFunctionOfDim(loop);
      bool isWeighted = filter.isFunctionOfDim(loop);
      if (!isNew(loop) || !(isKept || isWeighted))
        return std::nullopt;
      LoopRoles::Loops &kept = isWeighted ? found.groups : found.batch;
      (isKept ? kept : found.channels).push_back(loop);
      continue;
    }
    if (index.getKind() != AffineExprKind::Add)
      return std::nullopt;
    auto place = matchTerm(cast<AffineBinaryOpExpr>(index).getLHS());
    auto tap = matchTerm(cast<AffineBinaryOpExpr>(index).getRHS());
    if (!place || !tap || !isNew(place->first) || !isNew(tap->first))
      return std::nullopt;
    if (result.isFunctionOfDim(tap->first))
      std::swap(place, tap);
    if (!result.isFunctionOfDim(place->first) ||
        filter.isFunctionOfDim(place->first) ||
        result.isFunctionOfDim(tap->first) ||
        !filter.isFunctionOfDim(tap->first))
      return std::nullopt;
    found.slides.push_back({static_cast<int64_t>(axis), place->first,
                            tap->first, place->second, tap->second});
  }
  for (unsigned axis : llvm::seq(filter.getNumResults()))
    if (unsigned loop = filter.getDimPosition(axis);
        result.isFunctionOfDim(loop) && isNew(loop))
      found.features.push_back(loop);
  if (found.slides.empty() || !seen.all())
    return std::nullopt;
  return found;
}

} // namespace epifuse
