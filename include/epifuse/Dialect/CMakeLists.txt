epifuse_tablegen(EpifuseDialect.td
  EpifuseDialect.h.inc "-gen-dialect-decls -dialect=epifuse"
  EpifuseDialect.cpp.inc "-gen-dialect-defs -dialect=epifuse")
epifuse_tablegen(EpifuseOps.td EpifuseOps.h.inc -gen-op-decls EpifuseOps.cpp.inc -gen-op-defs)
epifuse_tablegen(QuantizedOps.td QuantizedOps.h.inc -gen-op-decls QuantizedOps.cpp.inc -gen-op-defs)
epifuse_tablegen(KernelOps.td KernelOps.h.inc -gen-op-decls KernelOps.cpp.inc -gen-op-defs)
epifuse_tablegen(WindowOps.td WindowOps.h.inc -gen-op-decls WindowOps.cpp.inc -gen-op-defs)
epifuse_tablegen(RecurrenceOps.td
  RecurrenceOps.h.inc -gen-op-decls RecurrenceOps.cpp.inc -gen-op-defs)
epifuse_tablegen(WinogradOp.td WinogradOp.h.inc -gen-op-decls WinogradOp.cpp.inc -gen-op-defs)
epifuse_tablegen(Attributes.td
  Attributes.h.inc -gen-attrdef-decls Attributes.cpp.inc -gen-attrdef-defs
  Enums.h.inc -gen-enum-decls Enums.cpp.inc -gen-enum-defs)
epifuse_tablegen(Step.td Step.h.inc -gen-op-interface-decls Step.cpp.inc -gen-op-interface-defs)
