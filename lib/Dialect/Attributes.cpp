#include "epifuse/Dialect/Attributes.h"

#include "epifuse/Dialect/Interface.h"
#include "epifuse/Target/Target.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace epifuse;

/// In the order of Instruction.
static constexpr StringLiteral kInstructionNames[] = {
    "f32",         "f16",       "bf16",     "bf16_pairs",
    "i16",         "i16_pairs", "i8_quads", "u8_i8_quads",
    "u8_i7_quads", "i8_2x2x8",  "i8_4x4x8", "i8_2x2x8_octets"};

static std::optional<Instruction> instructionNamed(StringRef name) {
  const auto *found = llvm::find(kInstructionNames, name);
  if (found == std::end(kInstructionNames))
    return std::nullopt;
  return static_cast<Instruction>(found - kInstructionNames);
}

static ParseResult parseInstruction(AsmParser &parser,
                                    Instruction &instruction) {
  StringRef name;
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseKeyword(&name))
    return failure();
  if (!instructionNamed(name))
    return parser.emitError(start, "the instructions are ")
           << ArrayRef(kInstructionNames);
  instruction = *instructionNamed(name);
  return success();
}

static void printInstruction(AsmPrinter &printer, Instruction instruction) {
  printer << kInstructionNames[llvm::to_underlying(instruction)];
}

#include "epifuse/Dialect/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "epifuse/Dialect/Attributes.cpp.inc"

void EpifuseDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "epifuse/Dialect/Attributes.cpp.inc"
      >();
}

LogicalResult
MultiplicationAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                           Instruction instruction, Type lhs, Type rhs,
                           bool lhsUnsigned, bool rhsUnsigned, bool) {
  bool sumsIntegers = instruction >= Instruction::I16;
  bool areBytes = lhs.isSignlessInteger(8) &&
                  (rhs.isSignlessInteger(8) || rhs.isSignlessInteger(4));
  bool areFloats = lhs.isFloat() && rhs.isIntOrFloat();
  if (sumsIntegers
          ? areBytes
          : areFloats && !lhsUnsigned && (!rhsUnsigned || rhs.isInteger()))
    return success();
  return emitError() << "the instruction "
                     << kInstructionNames[llvm::to_underlying(instruction)]
                     << " does not multiply " << lhs << " by " << rhs;
}

/// Null if the dictionary is incomplete.
static MultiplicationAttr upgradeMultiplication(DictionaryAttr entries,
                                                Location loc) {
  auto name = entries.getAs<StringAttr>("instruction");
  auto lhs = entries.getAs<TypeAttr>("lhs");
  auto rhs = entries.getAs<TypeAttr>("rhs");
  if (!name || !instructionNamed(name) || !lhs || !rhs)
    return {};
  return MultiplicationAttr::getChecked(
      [&] { return emitError(loc); }, loc.getContext(), *instructionNamed(name),
      lhs.getValue(), rhs.getValue(), entries.contains("lhs_unsigned"),
      entries.contains("rhs_unsigned"), entries.contains("converts_left"));
}

MultiplicationAttr epifuse::readMultiplication(Operation *op) {
  if (auto entries = op->getAttrOfType<DictionaryAttr>(kMultiplicationAttr))
    return upgradeMultiplication(entries, op->getLoc());
  return op->getAttrOfType<MultiplicationAttr>(kMultiplicationAttr);
}

static constexpr std::pair<StringLiteral, std::string TargetOptions::*>
    kTargetFields[] = {{"name", &TargetOptions::name},
                       {"cpu", &TargetOptions::cpu},
                       {"march", &TargetOptions::march},
                       {"mabi", &TargetOptions::mabi}};

void epifuse::recordTarget(Operation *module, const TargetOptions &options) {
  NamedAttrList entries;
  for (auto [name, member] : kTargetFields)
    if (!(options.*member).empty())
      entries.append(name,
                     StringAttr::get(module->getContext(), options.*member));
  module->setAttr(kTargetAttr, entries.getDictionary(module->getContext()));
}

static bool namesTarget(Attribute attribute) {
  auto entries = dyn_cast<DictionaryAttr>(attribute);
  return entries && llvm::all_of(entries, [](NamedAttribute entry) {
           return isa<StringAttr>(entry.getValue()) &&
                  llvm::is_contained(llvm::make_first_range(kTargetFields),
                                     entry.getName().getValue());
         });
}

FailureOr<Target> epifuse::readTarget(Operation *module) {
  auto entries = module->getAttrOfType<DictionaryAttr>(kTargetAttr);
  if (!entries)
    return emitError(module->getLoc(),
                     "the module names no target; run epifuse-plan first");
  TargetOptions options;
  for (auto [name, member] : kTargetFields)
    if (auto text = entries.getAs<StringAttr>(name))
      options.*member = text.str();
  llvm::Expected<Target> target = Target::create(options);
  if (!target)
    return emitError(module->getLoc(), toString(target.takeError()));
  return std::move(*target);
}

static LogicalResult expect(bool holds, Operation *op, NamedAttribute attribute,
                            StringRef kind) {
  if (holds)
    return success();
  return emitError(op->getLoc())
         << attribute.getName().getValue() << " must be " << kind;
}

static bool isListOfStrings(Attribute attribute) {
  auto list = dyn_cast<ArrayAttr>(attribute);
  return list && llvm::all_of(list, llvm::IsaPred<StringAttr>);
}

LogicalResult EpifuseDialect::verifyOperationAttribute(Operation *op,
                                                       NamedAttribute entry) {
  StringRef name = entry.getName();
  Attribute value = entry.getValue();
  if (name == kScheduleAttr)
    return Schedule().assign(value, [&] { return emitError(op->getLoc()); });
  if (name == kMultiplicationAttr)
    return expect(readMultiplication(op) != nullptr, op, entry,
                  "an #epifuse.multiplication");
  if (name == kTargetAttr)
    return expect(namesTarget(value), op, entry,
                  "a dictionary of the strings name, cpu, march and mabi");
  if (name == kSizesAttr)
    return expect(isListOfStrings(value), op, entry, "a list of names");
  if (name != kPlacementAttr)
    return success();
  auto placement = dyn_cast<PlacementAttr>(value);
  return expect(
      placement && placement.getResults().size() == op->getNumResults(), op,
      entry, "an #epifuse.placement with a buffer for each result");
}

static LogicalResult verifyParameterAttribute(Operation *function,
                                              NamedAttribute entry) {
  StringRef name = entry.getName();
  Attribute value = entry.getValue();
  if (name == kRoleAttr)
    return expect(isa<RoleAttr>(value), function, entry, "an #epifuse.role");
  if (name == kNameAttr)
    return expect(isa<StringAttr>(value), function, entry, "a string");
  if (name == kSizeNamesAttr)
    return expect(isListOfStrings(value), function, entry, "a list of names");
  if (name == kUpdatedAsAttr)
    return expect(isa<IntegerAttr>(value), function, entry, "an integer");
  if (name == kShapeAttr)
    return expect(isa<AffineMapAttr>(value), function, entry, "an affine map");
  return success();
}

LogicalResult EpifuseDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                       unsigned,
                                                       NamedAttribute entry) {
  return verifyParameterAttribute(op, entry);
}

LogicalResult
EpifuseDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                            NamedAttribute entry) {
  return verifyParameterAttribute(op, entry);
}
