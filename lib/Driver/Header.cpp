#include "epifuse/Driver/Header.h"

#include "epifuse/Driver/Describe.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace epifuse;
using llvm::formatv;
using llvm::StringRef;

static constexpr llvm::StringLiteral kSharedDeclarations =
    R"(#ifndef EPIFUSE_SHARED_DECLARATIONS
#define EPIFUSE_SHARED_DECLARATIONS

/* What a kernel or a pack function returns. After an error, nothing was written. */
enum epifuse_status {
  EPIFUSE_OK = 0,
  EPIFUSE_INVALID_SIZE = 1,     /* A size is negative, or too large. */
  EPIFUSE_MISSING_POINTER = 2,  /* An array that has elements is NULL. */
  EPIFUSE_SHORT_WORKSPACE = 3,
  EPIFUSE_OVERLAPPING_ROWS = 4, /* A result's strides are too small. */
  EPIFUSE_ALIASED_RESULT = 5,   /* A result is an operand that it may not overwrite. */
  EPIFUSE_WRONG_PACKING = 6,    /* Packed for other sizes or types, or for another target or kernel. */
  EPIFUSE_SHAPE_ASSERTION = 7   /* An assertion of the program on its sizes fails. */
};

#ifndef EPIFUSE_THREADS_DECLARED
#define EPIFUSE_THREADS_DECLARED
typedef struct epifuse_threads {
  int count;
  void *pool;
  /* Calls task(argument, i) for every i below n, on any threads or one after another, then
     returns. n is at most count, and each task has its own part of the workspace. */
  void (*parallel_for)(void * /* pool */, void (* /* task */)(void * /* argument */, size_t /* i */),
                       void * /* argument */, size_t /* n */);
} epifuse_threads;
#endif

#endif

/* Apart from the others, which an earlier release's header may have declared. */
#ifndef EPIFUSE_INDEX_STATUS_DECLARED
#define EPIFUSE_INDEX_STATUS_DECLARED
/* An index is outside its table. After this error alone, results may be partly written. */
enum { EPIFUSE_INDEX_OUT_OF_RANGE = 8 };
#endif
)";

/// For the kernels that may return it.
static constexpr llvm::StringLiteral kVectorLengthStatus =
    R"(#ifndef EPIFUSE_VECTOR_STATUS_DECLARED
#define EPIFUSE_VECTOR_STATUS_DECLARED
/* The kernel's matrix instruction is not defined at this core's vector length. */
enum { EPIFUSE_WRONG_VECTOR_LENGTH = 9 };
#endif
)";

/// `text` as one line of ASCII that neither ends a comment nor draws a warning
/// inside one.
static std::string forComment(StringRef text) {
  std::string result;
  for (char c : text) {
    char previous = result.empty() ? ' ' : result.back();
    if ((previous == '*' && c == '/') || (previous == '/' && c == '*') ||
        (previous == '?' && c == '?'))
      result += ' ';
    if (llvm::isSpace(c))
      result += ' ';
    else if (c == '\\' || !llvm::isPrint(c))
      result += "\\x" + llvm::toHex(StringRef(&c, 1));
    else
      result += c;
  }
  return result;
}

static std::string declare(const llvm::Twine &type, const llvm::Twine &name) {
  return (type + " /* " + forComment(name.str()) + " */").str();
}

static StringRef cTypeOf(ElementType type) {
  switch (type) {
  case ElementType::F32:
    return "float";
  case ElementType::F16:
  case ElementType::BF16:
    return "uint16_t";
  case ElementType::I64:
    return "int64_t";
  case ElementType::I32:
    return "int32_t";
  case ElementType::I8:
  case ElementType::I4:
    return "int8_t";
  case ElementType::U8:
  case ElementType::U4:
    return "uint8_t";
  }
  llvm_unreachable("unknown element type");
}

/// A pointer and its strides.
static std::string declareArray(const Parameter &array, StringRef qualifier) {
  std::string text =
      declare(qualifier + cTypeOf(array.elementType) + " *", array.name);
  for (size_t i = 0; i + 1 < array.shape.size(); ++i)
    text += ", " + declare("int64_t",
                           array.name + "_stride" +
                               (array.shape.size() > 2 ? llvm::utostr(i) : ""));
  return text;
}

namespace {
class HeaderWriter {
public:
  HeaderWriter(llvm::raw_ostream &stream, const Signature &signature)
      : stream(stream), signature(signature) {}

  void writeSummary(const Program &program, const Target &target);
  void writeWorkspace();
  void writeResultSizes();
  void writeWeightCheck();
  void writePackFunctions(const Parameter &operand);
  void writeKernel();

private:
  /// Each of `lines` holds parameters, and they follow a line of `sizes`.
  void writeFunction(StringRef result, const llvm::Twine &suffix,
                     llvm::ArrayRef<unsigned> sizes,
                     std::vector<std::string> lines);
  llvm::SmallVector<unsigned> allSizes() const {
    return llvm::to_vector(llvm::seq<unsigned>(signature.sizes.size()));
  }

  llvm::raw_ostream &stream;
  const Signature &signature;
};
} // namespace

void HeaderWriter::writeFunction(StringRef result, const llvm::Twine &suffix,
                                 llvm::ArrayRef<unsigned> sizes,
                                 std::vector<std::string> lines) {
  auto declareSize = [&](unsigned size) {
    return declare("int64_t", signature.sizes[size]);
  };
  if (!sizes.empty())
    lines.insert(lines.begin(),
                 llvm::join(llvm::map_range(sizes, declareSize), ", "));
  stream << result << " " << signature.name << suffix << "("
         << (lines.empty() ? "void" : "\n    " + llvm::join(lines, ",\n    "))
         << ");\n\n";
}

void HeaderWriter::writeSummary(const Program &program, const Target &target) {
  stream << "/* Generated by epifuse.\n *\n"
         << " * Program: " << forComment(program.source) << "\n"
         << " * Target:  " << forComment(describeTarget(target)) << "\n *\n";
  for (const Parameter &parameter :
       llvm::concat<const Parameter>(signature.operands, signature.results))
    stream << " * "
           << forComment(parameter.name + ": " +
                         describeType(parameter, signature))
           << (parameter.packed ? ", packed\n" : "\n");
  stream << " */\n\n";
}

void HeaderWriter::writeWorkspace() {
  if (signature.workspaceMax)
    stream << formatv(
        "/* One thread's workspace at any size. Kernels whose names differ "
        "only in case share the\n   macro, which is then enough for each. */\n"
        "#if !defined({0}) || {0} < {1}u\n#undef {0}\n#define {0} {1}u\n"
        "#endif\n\n",
        StringRef(signature.name).upper() + "_WORKSPACE_MAX",
        *signature.workspaceMax);
  stream << "/* Bytes of workspace, or SIZE_MAX for sizes that are negative or "
            "overflow. */\n";
  writeFunction("size_t", "_workspace_size", allSizes(),
                {declare("int", "thread_count")});
}

void HeaderWriter::writeResultSizes() {
  std::vector<std::string> extents;
  for (const Parameter &result : signature.results)
    for (const Extent &extent : result.shape)
      extents.push_back(signature.describe(extent));
  stream << "/* Writes the extents of all results, in order: "
         << (extents.empty() ? "none" : forComment(llvm::join(extents, ", ")))
         << ".\n   Returns an epifuse_status. */\n";
  writeFunction("int", "_result_sizes", allSizes(),
                {declare("int64_t *", "extents")});
}

void HeaderWriter::writeWeightCheck() {
  stream << "/* The weight file has " << signature.weightFileBytes
         << " bytes, and needs malloc's alignment. Map it, or put it in\n"
            "   flash, as it is. This checks all of it, once, ahead of the "
            "calls, and returns an\n   epifuse_status. */\n";
  writeFunction(
      "int", "_check_weights", {},
      {declare("const void *", "weights") + ", " + declare("size_t", "bytes")});
}

void HeaderWriter::writePackFunctions(const Parameter &operand) {
  std::string suffix = "_pack_" + identifierFor(operand.name);
  stream << "/* Bytes of the packed matrix, or SIZE_MAX for sizes that are "
            "negative or overflow. */\n";
  writeFunction("size_t", suffix + "_size", sizesOf(operand), {});
  stream << "/* Packs into a buffer with malloc's alignment, which may then be "
            "copied or stored."
         << (operand.elementType == ElementType::I4
                 ? "\n   Each element holds one value from -8 to 7. */\n"
             : operand.elementType == ElementType::U4
                 ? "\n   Each element holds one value from 0 to 15. */\n"
                 : " */\n");
  writeFunction("int", suffix, sizesOf(operand),
                {declareArray(operand, "const "), declare("void *", "packed")});
}

void HeaderWriter::writeKernel() {
  stream << "/* Returns an epifuse_status. Strides count elements, and the "
            "last dimension is contiguous.\n   The workspace needs malloc's "
            "alignment. With NULL for threads, the caller does all the work.\n";
  for (const Parameter &result : signature.results) {
    auto nameOfOperand = [&](unsigned operand) {
      return signature.operands[operand].name;
    };
    std::string names =
        llvm::join(llvm::map_range(result.mayOverwrite, nameOfOperand), ", ");
    std::string rule = " may not be the buffer of any operand.";
    if (result.appendsTo)
      rule = " appends to " + nameOfOperand(*result.appendsTo) +
             ". In that very buffer, with the same strides, only the new part "
             "is written.";
    else if (!names.empty())
      rule =
          " may be the very same buffer, with the same strides, as: " + names +
          ".";
    stream << "   " << forComment(result.name + rule) << "\n";
  }

  std::vector<std::string> lines;
  if (signature.weightFileBytes)
    lines.push_back(declare("const void *", "weights"));
  for (const Parameter &operand : signature.operands) {
    if (operand.updatedAs)
      stream << "   " << forComment(signature.results[*operand.updatedAs].name)
             << " is read before it is written.\n";
    else if (operand.packed)
      lines.push_back(declare("const void *", operand.name));
    else if (operand.shape.empty())
      lines.push_back(declare(cTypeOf(operand.elementType), operand.name));
    else
      lines.push_back(declareArray(operand, "const "));
  }
  stream << " */\n";
  for (const Parameter &result : signature.results)
    lines.push_back(declareArray(result, ""));
  lines.push_back(declare("void *", "workspace") + ", " +
                  declare("size_t", "workspace_bytes"));
  lines.push_back(declare("const epifuse_threads *", "threads"));
  writeFunction("int", "", allSizes(), std::move(lines));
}

static void writeStackUse(llvm::raw_ostream &stream, StackUse stack) {
  stream << "/* Stack: at most " << stack.bytes << " bytes";
  if (stack.scalableRegisters)
    stream << ", and " << stack.scalableRegisters << " vector registers";
  stream << ". */\n\n";
}

void epifuse::writeHeader(llvm::raw_ostream &stream, const Program &program,
                          const CompiledKernel &kernel) {
  const Signature &signature = kernel.signature;
  HeaderWriter writer(stream, signature);
  writer.writeSummary(program, kernel.target);
  // The guard keeps the name's case, as C does.
  stream << formatv("#ifndef EPIFUSE_KERNEL_{0}_H\n"
                    "#define EPIFUSE_KERNEL_{0}_H\n\n",
                    signature.name)
         << "#include <stddef.h>\n#include <stdint.h>\n\n"
         << "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
         << kSharedDeclarations << "\n";
  if (llvm::any_of(kernel.target.extensions,
                   std::mem_fn(&Extension::vectorBits)))
    stream << kVectorLengthStatus << "\n";
  writeStackUse(stream, kernel.stack);
  writer.writeWorkspace();
  writer.writeResultSizes();
  if (signature.weightFileBytes)
    writer.writeWeightCheck();
  for (const Parameter &operand : signature.operands)
    if (operand.packed)
      writer.writePackFunctions(operand);
  writer.writeKernel();
  stream << "#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
}
