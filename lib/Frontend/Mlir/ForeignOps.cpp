#include "ForeignOps.h"
#include "Foreign.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/DialectImplementation.h"

#define GET_OP_CLASSES
#include "ForeignOps.cpp.inc"

using namespace mlir;
using Delimiter = mlir::AsmParser::Delimiter;
using Operands = llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand>;

namespace epifuse {

/// `<key = value, ...>`, if it is there.
static ParseResult parseAngledPairs(OpAsmParser &parser, NamedAttrList &found) {
  return parser.parseCommaSeparatedList(Delimiter::OptionalLessGreater, [&] {
    StringRef key;
    Attribute value;
    if (parser.parseKeyword(&key) || parser.parseEqual() ||
        parser.parseAttribute(value))
      return failure();
    found.set(key, value);
    return success();
  });
}

/// `: type, ...`
static ParseResult parseTypesOf(OpAsmParser &parser, const Operands &operands,
                                OperationState &state) {
  SMLoc place = parser.getCurrentLocation();
  SmallVector<Type> types;
  return failure(
      parser.parseColonTypeList(types) ||
      parser.resolveOperands(operands, types, place, state.operands));
}

/// `%a<umin = 1>, %b[<umax = 4>, <udiv = 2>] : index, index`
ParseResult foreign::AssumeOp::parse(OpAsmParser &parser,
                                     OperationState &state) {
  Operands operands;
  NamedAttrList bounds;
  auto parseBounds = [&] { return parseAngledPairs(parser, bounds); };
  auto parseOperand = [&] {
    return failure(
        parser.parseOperand(operands.emplace_back()) || parseBounds() ||
        parser.parseCommaSeparatedList(Delimiter::OptionalSquare, parseBounds));
  };
  if (parser.parseCommaSeparatedList(parseOperand) ||
      parseTypesOf(parser, operands, state))
    return failure();
  state.addTypes(ValueRange(state.operands).getTypes());
  return parser.parseOptionalAttrDict(bounds);
}

/// `private mutable @name {...} : type = value`, where all but the name may be
/// absent.
ParseResult foreign::GlobalOp::parse(OpAsmParser &parser,
                                     OperationState &state) {
  StringRef word;
  while (succeeded(parser.parseOptionalKeyword(
      &word, {"public", "private", "nested", "mutable"})))
    continue;
  StringAttr name;
  NamedAttrList ignored;
  SmallVector<Type> types;
  if (parser.parseSymbolName(name, "sym_name", state.attributes) ||
      parser.parseOptionalAttrDict(ignored) ||
      parser.parseOptionalColonTypeList(types))
    return failure();
  Attribute value;
  return failure(succeeded(parser.parseOptionalEqual()) &&
                 parser.parseAttribute(value, "value", state.attributes));
}

/// Older releases have the attributes in braces, and no region.
ParseResult foreign::AttentionOp::parse(OpAsmParser &parser,
                                        OperationState &state) {
  if (parseAngledPairs(parser, state.attributes) ||
      parser.parseOptionalAttrDict(state.attributes))
    return failure();
  for (StringRef list : {"ins", "outs"}) {
    Operands operands;
    if (parser.parseKeyword(list) || parser.parseLParen() ||
        parser.parseOperandList(operands) ||
        parseTypesOf(parser, operands, state) || parser.parseRParen())
      return failure();
  }
  OptionalParseResult region = parser.parseOptionalRegion(*state.addRegion());
  return failure((region.has_value() && failed(*region)) ||
                 parser.parseArrowTypeList(state.types));
}

namespace {
/// Its types and attributes keep their text, and mean nothing.
class ForeignDialect : public Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ForeignDialect)

  ForeignDialect(StringRef name, MLIRContext *context)
      : Dialect(name, context, TypeID::get<ForeignDialect>()) {
    allowUnknownTypes();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    Builder &builder = parser.getBuilder();
    return OpaqueAttr::get(builder.getStringAttr(getNamespace()),
                           parser.getFullSymbolSpec(),
                           type ? type : builder.getNoneType());
  }
};
} // namespace

static Dialect &load(MLIRContext &context, StringRef name) {
  return *context.getOrLoadDialect(name, TypeID::get<ForeignDialect>(), [&] {
    return std::make_unique<ForeignDialect>(name, &context);
  });
}

template <typename... Ops>
static void addOps(MLIRContext &context) {
  (RegisteredOperationName::insert<Ops>(
       load(context, Ops::getOperationName().split('.').first)),
   ...);
}

void loadForeignDialects(MLIRContext &context) {
  if (context.isOperationRegistered(foreign::ImportOp::getOperationName()))
    return;
  load(context, "stream");
  addOps<
#define GET_OP_LIST
#include "ForeignOps.cpp.inc"
      >(context);
}

} // namespace epifuse
