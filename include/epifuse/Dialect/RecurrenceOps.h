// The loop over time of a recurrent layer, such as a GRU.

#ifndef EPIFUSE_DIALECT_RECURRENCEOPS_H
#define EPIFUSE_DIALECT_RECURRENCEOPS_H

#include "epifuse/Dialect/EpifuseOps.h"

namespace epifuse {
class RecurrenceOp;

void registerRecurrenceOps(EpifuseDialect &dialect);
} // namespace epifuse

#define GET_OP_CLASSES
#include "epifuse/Dialect/RecurrenceOps.h.inc"

#endif // EPIFUSE_DIALECT_RECURRENCEOPS_H
