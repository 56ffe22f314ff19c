#ifndef EPIFUSE_DIALECT_ATTRIBUTES_TD
#define EPIFUSE_DIALECT_ATTRIBUTES_TD

include "epifuse/Dialect/EpifuseDialect.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

class Epifuse_Attr<string name, string text> : AttrDef<Epifuse_Dialect, name> {
  let mnemonic = text;
}

def Epifuse_Role : I32Enum<"Role", "What a step does with an operand", [
    // The left matrix of a product.
    I32EnumCase<"Left", 0, "left">,
    // A right-hand matrix, which may be packed into panels.
    I32EnumCase<"Weights", 1, "weights">,
    // It has an extent of its own along K: the number of groups.
    I32EnumCase<"Scale", 2, "scale">,
    // An element is read once for each element of the result that it maps to.
    I32EnumCase<"Element", 3, "element">,
    // The input of a loop that reduces.
    I32EnumCase<"Reduced", 4, "reduced">,
    // It is only written.
    I32EnumCase<"Result", 5, "result">,
    // A result that starts out with the operand's contents.
    I32EnumCase<"Accumulator", 6, "accumulator">]> {
  let cppNamespace = "::epifuse";
}

def Epifuse_RoleAttr : EnumAttr<Epifuse_Dialect, Epifuse_Role, "role"> {
  let assemblyFormat = "`<` $value `>`";
}

def Epifuse_ScheduleAttr : Epifuse_Attr<"Schedule", "schedule"> {
  let summary = "How one product is computed; Schedule.h explains each entry";
  let parameters = (ins AttrParameter<"::epifuse::Schedule", "",
                                      "const ::epifuse::Schedule &">:$value);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Epifuse_MultiplicationAttr
    : Epifuse_Attr<"Multiplication", "multiplication"> {
  let summary = "The instruction of a product, and the types that it is given";
  let description = [{
    `lhs` and `rhs` are the element types as the program has them. With
    `converts_left`, the K loop reads a copy of the left matrix.
  }];
  let parameters = (ins
    AttrParameter<"::epifuse::Instruction", "">:$instruction,
    "::mlir::Type":$lhs, "::mlir::Type":$rhs,
    DefaultValuedParameter<"bool", "false">:$lhs_unsigned,
    DefaultValuedParameter<"bool", "false">:$rhs_unsigned,
    DefaultValuedParameter<"bool", "false">:$converts_left);
  let assemblyFormat = [{
    `<` custom<Instruction>($instruction) `,`
    struct($lhs, $rhs, $lhs_unsigned, $rhs_unsigned, $converts_left) `>`
  }];
  let genVerifyDecl = 1;
}

def Epifuse_PlacementAttr : Epifuse_Attr<"Placement", "placement"> {
  let summary = "The buffers of a step's scratch memory and results";
  let description = [{
    Buffers are numbered from the bottom of the workspace. A result that the
    function returns has none, and goes by -1.
  }];
  let parameters = (ins "unsigned":$scratch,
                        ArrayRefParameter<"int64_t">:$results);
  let assemblyFormat = [{
    `<` `scratch` `=` $scratch `,` `results` `=` `[` $results `]` `>`
  }];
}

def Epifuse_PanelsAttr : Epifuse_Attr<"Panels", "panels"> {
  let summary = "How a constant is packed; PackedLayout.h explains each entry";
  let parameters = (ins
    "int64_t":$width, "::mlir::Type":$element,
    OptionalParameter<"std::optional<unsigned>">:$depth,
    OptionalParameter<"std::optional<unsigned>">:$column,
    DefaultValuedParameter<"int64_t", "1">:$element_depth,
    DefaultValuedParameter<"bool", "false">:$is_unsigned,
    DefaultValuedParameter<"bool", "false">:$column_sums,
    DefaultValuedParameter<"bool", "false">:$splits_nibbles);
  let assemblyFormat = "`<` struct(params) `>`";
}

#endif // EPIFUSE_DIALECT_ATTRIBUTES_TD
