// The functions of angles that have no polynomial of their own, as formulas in
// those that have one. Each is within 8 ULP.

#ifndef EPIFUSE_LIB_FRONTEND_TRIGONOMETRY_H
#define EPIFUSE_LIB_FRONTEND_TRIGONOMETRY_H

#include "epifuse/Dialect/Scalar.h"

namespace epifuse::scalar {

Scalar tan(Scalar x);
Scalar asin(Scalar x);
Scalar acos(Scalar x);
Scalar atan(Scalar x);
Scalar sinh(Scalar x);
Scalar cosh(Scalar x);
Scalar asinh(Scalar x);
Scalar acosh(Scalar x);
Scalar atanh(Scalar x);

template <typename Op>
Scalar apply(Scalar x) {
  return x.build<Op>(x.value);
}

} // namespace epifuse::scalar

#endif // EPIFUSE_LIB_FRONTEND_TRIGONOMETRY_H
