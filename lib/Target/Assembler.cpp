#include "epifuse/Target/Assembler.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;

namespace epifuse {

/// Every piece numbers its labels from 0, so each gets a prefix of its own. No
/// other name has this in it: a user's is an identifier.
static std::string join(ArrayRef<std::string> pieces) {
  constexpr StringLiteral kLabel = ".L";
  std::string text;
  for (auto [number, piece] : enumerate(pieces)) {
    std::string prefix = (kLabel + Twine(number) + ".").str();
    SmallVector<StringRef, 0> parts;
    StringRef(piece).split(parts, kLabel);
    text += llvm::join(parts, prefix);
  }
  return text;
}

Expected<std::string> assemble(ArrayRef<std::string> pieces,
                               const Target &target) {
  std::string text = join(pieces);
  std::string messages;
  SourceMgr sources;
  sources.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(text), SMLoc());
  sources.setDiagHandler(
      [](const SMDiagnostic &diagnostic, void *all) {
        raw_string_ostream stream(*static_cast<std::string *>(all));
        diagnostic.print(nullptr, stream, /*ShowColors=*/false);
      },
      &messages);

  std::unique_ptr<TargetMachine> machine = target.createMachine();
  const llvm::Target &backEnd = machine->getTarget();
  const MCTargetOptions &options = machine->Options.MCOptions;
  MCContext context(machine->getTargetTriple(), machine->getMCAsmInfo(),
                    machine->getMCRegisterInfo(), machine->getMCSubtargetInfo(),
                    &sources, &options);
  std::unique_ptr<MCObjectFileInfo> sections(
      backEnd.createMCObjectFileInfo(context, /*PIC=*/true));
  context.setObjectFileInfo(sections.get());

  SmallString<0> object;
  raw_svector_ostream stream(object);
  Expected<std::unique_ptr<MCStreamer>> streamer = machine->createMCStreamer(
      stream, nullptr, CodeGenFileType::ObjectFile, context);
  if (!streamer)
    return streamer.takeError();
  std::unique_ptr<MCAsmParser> parser(createMCAsmParser(
      sources, context, **streamer, *machine->getMCAsmInfo()));
  std::unique_ptr<MCTargetAsmParser> instructions(
      backEnd.createMCAsmParser(*machine->getMCSubtargetInfo(), *parser,
                                *machine->getMCInstrInfo(), options));
  parser->setTargetParser(*instructions);
  if (parser->Run(/*NoInitialTextSection=*/false))
    return createStringError("internal error: " + messages);
  return std::string(object);
}

} // namespace epifuse
