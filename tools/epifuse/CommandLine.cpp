#include "CommandLine.h"

#include "epifuse/Driver/GivenSizes.h"
#include "epifuse/Driver/Header.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Runtime/Machine.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"
#include "epifuse/Support/Progress.h"
#include "epifuse/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Option/ArgList.h"
#include "llvm/Option/OptTable.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"

#include <array>

using namespace epifuse;
using namespace llvm::opt;
using llvm::Error;
using llvm::formatv;
using llvm::StringRef;

namespace {
enum CommandBit : uint8_t {
  ForRun = 1 << 1,
  ForCompile = 1 << 2,
  ForVerify = 1 << 3,
  ForExplain = 1 << 4,
  ForBench = 1 << 5,
  ForAccelerate = 1 << 6,
};

// NOLINTBEGIN(readability-identifier-naming)
enum OptionId : uint8_t {
  OPT_INVALID = 0,
#define OPTION(...) LLVM_MAKE_OPT_ID(__VA_ARGS__),
#include "Options.inc"
#undef OPTION
};
// NOLINTEND(readability-identifier-naming)

#define OPTTABLE_STR_TABLE_CODE
#include "Options.inc"
#undef OPTTABLE_STR_TABLE_CODE
#define OPTTABLE_PREFIXES_TABLE_CODE
#include "Options.inc"
#undef OPTTABLE_PREFIXES_TABLE_CODE

constexpr std::array kOptions = {
#define OPTION(...) LLVM_CONSTRUCT_OPT_INFO(__VA_ARGS__),
#include "Options.inc"
#undef OPTION
};

struct OptionTable : GenericOptTable {
  OptionTable()
      : GenericOptTable(OptionStrTable, OptionPrefixesTable, kOptions) {
    setDashDashParsing(true);
  }
};

struct Command {
  StringRef name;
  CommandBit bit;
  Error (*action)(CommandLine &);
  const char *summary;
  StringRef example;
};

/// Reads the values of options, and keeps the first thing wrong with them.
class OptionReader {
public:
  explicit OptionReader(const ArgList &arguments) : arguments(arguments) {}

  void readText(OptionId id, std::string &text) {
    if (const Arg *option = arguments.getLastArg(id)) {
      text = option->getValue();
      if (text.empty())
        refuse(*option, "a value that is not empty");
    }
  }

  std::optional<uint64_t> readNumber(OptionId id, uint64_t least,
                                     uint64_t most) {
    const Arg *option = arguments.getLastArg(id);
    if (!option)
      return std::nullopt;
    uint64_t number = 0;
    if (!llvm::to_integer(option->getValue(), number, 10) || number < least ||
        number > most)
      refuse(*option, formatv("a whole number from {0} to {1}", least, most));
    return number;
  }

  /// The position of the value among `choices`.
  std::optional<size_t> readChoice(OptionId id,
                                   llvm::ArrayRef<StringRef> choices) {
    const Arg *option = arguments.getLastArg(id);
    if (!option)
      return std::nullopt;
    const StringRef *choice = llvm::find(choices, option->getValue());
    if (choice != choices.end())
      return choice - choices.begin();
    refuse(*option, "one of " + llvm::join(choices, ", "));
    return std::nullopt;
  }

  void readTile(PlanOptions &plan) {
    const Arg *option = arguments.getLastArg(OPT_Tile);
    if (!option)
      return;
    constexpr int64_t kLargest = 1 << 14;
    auto read = [&](StringRef text, int64_t &size) {
      return llvm::to_integer(text, size, 10) && size > 0 && size <= kLargest;
    };
    auto [rows, columns] = StringRef(option->getValue()).split('x');
    if (!read(rows, plan.tileRows) || !read(columns, plan.tileColumns))
      refuse(*option,
             formatv("rows and columns from 1 to {0}, as in 64x64", kLargest));
  }

  Error finish() const {
    return fault.empty() ? Error::success() : inputError(fault);
  }

private:
  void refuse(const Arg &option, const llvm::Twine &accepted) {
    if (fault.empty())
      fault = (option.getOption().getPrefixedName() + " takes " + accepted +
               ", not '" + option.getValue() + "'")
                  .str();
  }

  const ArgList &arguments;
  std::string fault;
};
} // namespace

static constexpr std::array<Command, 6> kCommands = {{
    {"run", ForRun, runCommand,
     "Run a program on data, on this CPU or under qemu",
     "a=x.npy b=w.npy bias=c.npy -o y.npy"},
    {"compile", ForCompile, compileCommand,
     "Write an object and its C header, or a self-test",
     "a=MxKxf32 b=KxNxf32 bias=Nxf32 --target riscv64 -o dense.o"},
    {"verify", ForVerify, verifyCommand,
     "Compare the kernel with plain scalar code, bit for bit",
     "a=MxKxf32 b=KxNxf32 bias=Nxf32 --target riscv64"},
    {"explain", ForExplain, explainCommand,
     "Say what was fused, and show the tiles and the epilogue",
     "a=Mx384xf32 b=384x1536xf32 bias=1536xf32 --target riscv64"},
    {"bench", ForBench, benchCommand,
     "Time the kernel on this CPU, fused and unfused",
     "a=128x768xf32 b=768x3072xf32 bias=3072xf32"},
    {"accelerate", ForAccelerate, accelerateCommand,
     "Fuse a model's products into custom ops for ONNX Runtime",
     "model.onnx -o fast.onnx --target riscv64"},
}};

static constexpr llvm::StringLiteral kOperandHelp = R"(
PROGRAM is an expression in NumPy's spelling, a .mlir file whose arguments are
arg0, arg1, ..., or a .onnx file whose inputs go by their names. A VALUE is:
  MxKxf32, Mx768xf32, f32       a type; capitals are sizes known at run time
  w.npy, m.safetensors:NAME, 2  data; a constant under compile, verify, explain
  w.npy:i4, 128:u8              data as f32, f16, bf16, i64, i32, i8, u8, i4, u4
bench and explain also take the values of run-time sizes, as in M=128.
)";

static void printHelp(const OptionTable &table, const Command *command) {
  llvm::raw_ostream &stream = llvm::outs();
  if (command && command->bit == ForAccelerate) {
    table.printHelp(stream, "epifuse accelerate MODEL -o FILE [OPTION...]",
                    command->summary, false, false, Visibility(command->bit));
    stream << "\nThe library goes beside FILE, which cannot be -, as .so.\n"
           << "\nEXAMPLE:\n  epifuse accelerate " << command->example << "\n";
    return;
  }
  std::string usage = formatv("epifuse {0} PROGRAM [NAME=VALUE...] [OPTION...]",
                              command ? command->name : "COMMAND");
  if (command) {
    table.printHelp(stream, usage.c_str(), command->summary, false, false,
                    Visibility(command->bit));
    stream << kOperandHelp << "\nEXAMPLE:\n  epifuse " << command->name
           << " 'relu(a @ b + bias)' " << command->example << "\n";
    return;
  }
  table.printHelp(stream, usage.c_str(),
                  "A compiler for a matmul and its epilogue", false, false,
                  Visibility(~0U));
  stream << "\nCOMMANDS:\n";
  for (const Command &each : kCommands)
    stream << formatv("  {0,-12}{1}\n", each.name, each.summary);
  stream << kOperandHelp
         << "\n'epifuse COMMAND --help' has a command's options and an "
            "example.\n";
}

/// Null if there is none of that name.
static const Command *findCommand(StringRef name) {
  const auto *command = llvm::find_if(
      kCommands, [&](const Command &each) { return each.name == name; });
  return command == kCommands.end() ? nullptr : command;
}

/// The arguments that are no options. An expression may start with a minus.
static llvm::Expected<std::vector<StringRef>>
collectWords(const OptionTable &table, const ArgList &arguments) {
  auto inputs = arguments.filtered(OPT_INPUT);
  const Command *command =
      inputs.empty() ? nullptr : findCommand((*inputs.begin())->getValue());
  Visibility offered(command ? unsigned{command->bit} : ~0U);
  std::vector<StringRef> words;
  for (const Arg *argument : arguments.filtered(OPT_INPUT, OPT_UNKNOWN)) {
    StringRef word = argument->getValue();
    bool canBeProgram =
        words.size() == 1 &&
        !llvm::Regex("^--[a-zA-Z][-a-zA-Z0-9]*(=.*)?$").match(word);
    if (argument->getOption().matches(OPT_UNKNOWN) && !canBeProgram) {
      std::string nearest;
      StringRef name = word.split('=').first;
      bool isNear = table.findNearest(name, nearest, offered) <= 2;
      return inputError("unknown option '" + name + "'; " +
                        (isNear ? "did you mean '" + nearest + "'?"
                                : "'epifuse --help' lists the options"));
    }
    words.push_back(word);
  }
  return words;
}

static Error readOptions(const ArgList &arguments, CommandLine &line) {
  OptionReader reader(arguments);
  PlanOptions &plan = line.compile.plan;
  reader.readText(OPT_Function, line.program.function);
  reader.readText(OPT_Weights, line.weightFile);
  reader.readText(OPT_Target, plan.target.name);
  reader.readText(OPT_Cpu, plan.target.cpu);
  reader.readText(OPT_March, plan.target.march);
  reader.readText(OPT_Mabi, plan.target.mabi);
  reader.readTile(plan);
  plan.maxWorkspace = reader.readNumber(OPT_MaxWorkspace, 0, INT64_MAX);
  plan.reassociate = arguments.hasArg(OPT_Reassociate);
  line.vectorBits = reader.readNumber(OPT_Vlen, 1, 65536);
  line.threads = reader.readNumber(OPT_Threads, 1, 1024);
  line.seed = reader.readNumber(OPT_Seed, 0, UINT64_MAX).value_or(line.seed);
  line.json = arguments.hasArg(OPT_Json);
  line.verbose = arguments.hasArg(OPT_Verbose);
  line.profile = arguments.hasArg(OPT_Profile);
  line.outputs = arguments.getAllArgValues(OPT_Output);
  line.program.outputs = arguments.getAllArgValues(OPT_Result);

  if (auto type = reader.readChoice(OPT_Quantize, {"i8", "i4"}))
    line.compile.quantize = *type == 0 ? ElementType::I8 : ElementType::I4;

  // The choices are in the order of their enumerations.
  if (auto edges =
          reader.readChoice(OPT_Edges, {"auto", "static", "dynamic", "padded"}))
    plan.edges = static_cast<Edges>(*edges);
  if (auto stage =
          reader.readChoice(OPT_Stage, {"linalg", "fused", "planned", "buffers",
                                        "tiled", "vector", "llvm"}))
    line.compile.stage = static_cast<Stage>(*stage);
  if (auto kind = reader.readChoice(
          OPT_Emit, {"obj", "asm", "llvm", "mlir", "selftest", "reference"})) {
    line.selftest = arguments.getLastArgValue(OPT_Emit) == "selftest";
    line.reference = arguments.getLastArgValue(OPT_Emit) == "reference";
    if (!line.selftest && !line.reference)
      line.compile.output = static_cast<OutputKind>(*kind);
  }
  if (Error error = reader.finish())
    return error;

  if (line.vectorBits) {
    llvm::Expected<Target> target = Target::create(plan.target);
    if (!target)
      return target.takeError();
    if (Error error = checkVectorBits(*target, *line.vectorBits))
      return error;
  }
  if (arguments.hasArg(OPT_Stage) && line.compile.output != OutputKind::MLIR)
    return inputError("--stage goes with --emit mlir");
  if (!line.weightFile.empty()) {
    if (line.selftest || line.reference || line.compile.stage < Stage::Buffers)
      return inputError("--weights goes with --emit obj, asm or llvm, and with "
                        "the stages from buffers on");
    line.compile.weights = WeightPlace::File;
  }
  if (llvm::is_contained(line.outputs, ""))
    return inputError("-o takes the name of a file, which is not empty");
  line.hasName = arguments.hasArg(OPT_Name);
  if (!line.hasName)
    return Error::success();
  line.compile.name = arguments.getLastArgValue(OPT_Name);
  return checkKernelName(line.compile.name);
}

static bool isInTypes(const Program &program, StringRef size) {
  return llvm::any_of(program.operands, [&](const Operand &operand) {
    return llvm::any_of(operand.shape, [&](const Dimension &dimension) {
      return dimension.name == size;
    });
  });
}

/// Whether a word such as `M=128` gives a size, and not a scalar operand.
static llvm::Expected<bool> isSize(const Program &program,
                                   const Operand &operand, CommandBit command) {
  if (!operand.shape.empty() || (command != ForBench && command != ForExplain))
    return false;
  if (isProgramFile(program)) {
    llvm::Expected<bool> isInput = fileTakesOperand(program, operand.name);
    if (!isInput)
      return isInput;
    return !*isInput && operand.data.has_value();
  }
  // Under explain, an expression may have a constant that is named as a size.
  return isInTypes(program, operand.name) &&
         (command == ForBench ||
          !llvm::Regex("(^|[^_[:alnum:]])" + llvm::Regex::escape(operand.name) +
                       "([^_[:alnum:]]|$)")
               .match(program.source));
}

/// Moves the sizes out of the operands, and out of their `words`.
static Error separateSizes(CommandLine &line, CommandBit command,
                           std::vector<StringRef> &words) {
  std::vector<Operand> operands;
  std::vector<StringRef> kept;
  for (auto [operand, word] : llvm::zip(line.program.operands, words)) {
    llvm::Expected<bool> givesSize = isSize(line.program, operand, command);
    if (!givesSize)
      return givesSize.takeError();
    if (!*givesSize) {
      operands.push_back(operand);
      kept.push_back(word);
      continue;
    }
    Dimension &size = line.sizes.emplace_back(Dimension{0, operand.name});
    if (!llvm::to_integer(word.split('=').second, size.size, 10) ||
        size.size < 0)
      return inputError("in '" + word + "', the size must be a whole number" +
                        (isInTypes(line.program, size.name)
                             ? ""
                             : "; the file has no input of that name"));
  }
  line.program.operands = std::move(operands);
  words = std::move(kept);
  return Error::success();
}

Error CommandLine::checkSizes(const Signature &signature) const {
  for (const Dimension &size : sizes) {
    // Data may have made a size of the user's own types static.
    if (isInTypes(program, size.name) ||
        llvm::any_of(findGivenSizes(signature, size),
                     [](int64_t value) { return value != kNotGiven; }))
      continue;
    auto names = llvm::to_vector_of<StringRef>(signature.sizes);
    return inputError(
        "'" + program.source + "' has no input and no run-time size '" +
        size.name + "'; " +
        (names.empty() ? "its sizes are all static"
                       : "its run-time sizes are " + listNames(names)));
  }
  return Error::success();
}

/// Keeps the options that `compile` takes too.
static std::string describeSelftestCommand(const ArgList &arguments,
                                           StringRef program,
                                           llvm::ArrayRef<StringRef> operands) {
  std::string options;
  for (const Arg *argument : arguments) {
    const Option &option = argument->getOption();
    if (!option.hasVisibilityFlag(ForCompile) || option.matches(OPT_Output))
      continue;
    options += " " + option.getPrefixedName().str();
    for (StringRef value : argument->getValues())
      options += " " + quoteForShell(value);
  }
  options += " --emit selftest -o selftest";
  std::string words = " " + quoteForShell(program);
  bool looksLikeOption = program.starts_with("-");
  for (StringRef operand : operands) {
    words += " " + quoteForShell(operand);
    looksLikeOption |= operand.starts_with("-");
  }
  return "epifuse compile" +
         (looksLikeOption ? options + " --" + words : words + options);
}

/// A file's path may be followed by a tensor's name and a type, after colons.
static void noteOperandFiles(CommandLine &line,
                             llvm::ArrayRef<StringRef> words) {
  for (auto [operand, word] : llvm::zip(line.program.operands, words)) {
    StringRef path = word.split('=').second;
    while (path.contains(':') && !llvm::sys::fs::exists(path))
      path = path.rsplit(':').first;
    if (operand.data)
      line.operandFiles[operand.name] = path;
  }
}

static Error readPacked(const ArgList &arguments, Program &program) {
  for (const std::string &name : arguments.getAllArgValues(OPT_Pack))
    if (Error error = markPacked(program, name))
      return error;
  return Error::success();
}

llvm::Expected<CommandLine>
epifuse::parseCommandLine(llvm::ArrayRef<const char *> rawArguments) {
  OptionTable table;
  unsigned missingIndex = 0;
  unsigned missingCount = 0;
  InputArgList arguments =
      table.ParseArgs(rawArguments, missingIndex, missingCount);
  if (missingCount > 0)
    return inputError(StringRef(rawArguments[missingIndex]) + " needs a value");
  llvm::Expected<std::vector<StringRef>> words = collectWords(table, arguments);
  if (!words)
    return words.takeError();

  CommandLine line;
  StringRef name = words->empty() ? "" : words->front();
  const Command *command = findCommand(name);
  if (arguments.hasArg(OPT_Help) || name == "help") {
    printHelp(table, command);
    return line;
  }
  if (arguments.hasArg(OPT_Version)) {
    llvm::outs() << "epifuse " EPIFUSE_VERSION " (LLVM " LLVM_VERSION_STRING
                    ")\n";
    return line;
  }
  if (!command)
    return inputError(
        (name.empty() ? "no command" : "unknown command '" + name.str() + "'") +
        "; the commands are run, compile, verify, explain, bench and "
        "accelerate (see 'epifuse --help')");
  for (const Arg *argument : arguments) {
    const Option &option = argument->getOption();
    if (!option.hasVisibilityFlag(command->bit) &&
        !option.hasVisibilityFlag(DefaultVis))
      return inputError(formatv("{0} does not take {1}; 'epifuse {0} --help' "
                                "lists its options",
                                name, option.getPrefixedName()));
  }
  if (Error error = readOptions(arguments, line))
    return error;

  if (command->bit == ForAccelerate && words->size() != 2) {
    StringRef model = words->size() > 1 ? (*words)[1] : "model.onnx";
    return inputError(
        "accelerate takes one model and no operands, as in: epifuse "
        "accelerate " +
        quotePath(model) + " -o " +
        quotePath((llvm::sys::path::stem(model) + "-fast.onnx").str()));
  }
  // The table drops empty arguments, so an operand would pass for the program.
  if (words->size() < 2 || llvm::is_contained(rawArguments, StringRef()))
    return inputError(formatv(
        "{0} needs a program and no empty argument, as in: epifuse {0} {1}",
        name,
        // The example of run's help needs files.
        command->bit == ForRun
            ? "'relu(a * x + 1)' a=2 x=0.5"
            : "'relu(a @ b + bias)' " + command->example.str()));
  line.action = command->action;
  line.program.source = (*words)[1];
  Activity activity("Reading the operands");
  std::vector<StringRef> operandWords = llvm::ArrayRef(*words).drop_front(2);
  bool staysConstant = command->bit != ForRun && command->bit != ForBench;
  for (StringRef word : operandWords)
    if (Error error = parseOperandOf(line.program, word, staysConstant)
                          .moveInto(line.program.operands.emplace_back()))
      return error;
  noteOperandFiles(line, operandWords);
  if (Error error = separateSizes(line, command->bit, operandWords))
    return error;
  line.selftestCommand =
      describeSelftestCommand(arguments, line.program.source, operandWords);
  if (Error error = readPacked(arguments, line.program))
    return error;
  return line;
}
