// Two nested loops are one longer loop wherever the arrays that they walk leave
// no gaps. Only the strides tell, so that is decided at run time.

#ifndef EPIFUSE_CODEGEN_EMIT_JOINLOOPS_H
#define EPIFUSE_CODEGEN_EMIT_JOINLOOPS_H

#include "epifuse/Codegen/Emit/Emit.h"

namespace epifuse {

/// Gives the iterations of `outer` to `inner` if every array allows it.
/// `arrays` holds the strides of each, by loop. Returns whether they do.
template <typename Arrays>
Condition joinLoops(Indices &extents, const Arrays &arrays, unsigned outer,
                    unsigned inner) {
  Condition joins = true;
  for (const Indices &strides : arrays) {
    // What only one of the two loops moves in rules out all but empty cases.
    if (strides[outer].is(0) != strides[inner].is(0))
      return false;
    joins = joins && equal(strides[outer], extents[inner] * strides[inner]);
  }
  extents[inner] =
      select(joins, extents[inner] * extents[outer], extents[inner]);
  extents[outer] = select(joins, 1, extents[outer]);
  return joins;
}

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_EMIT_JOINLOOPS_H
