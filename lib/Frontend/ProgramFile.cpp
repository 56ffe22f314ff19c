#include "epifuse/Frontend/ProgramFile.h"

#include "Importers.h"
#include "epifuse/Frontend/OnnxModel.h"
#include "epifuse/Frontend/OperandNames.h"
#include "epifuse/Support/Signature.h"

#include "llvm/ADT/StringExtras.h"

using llvm::Error;
using llvm::Expected;

namespace epifuse {

/// `prepare` says where an ONNX model finds its external data.
static Error
attach(const Program &program, Expected<ReadOnlyFile> contents,
       llvm::function_ref<Error(OnnxModel &, NamedFiles &)> prepare = nullptr) {
  if (!contents)
    return contents.takeError();
  ProgramFile file{.contents = *contents};
  if (isOnnxFile(program)) {
    Expected<OnnxModel> model = OnnxModel::view(program.source, *contents);
    if (!model)
      return model.takeError();
    if (prepare) {
      if (Error error = prepare(*model, file.dataFiles))
        return error;
      model->useExternalFiles(file.dataFiles);
    }
    file.model = std::make_shared<OnnxModel>(std::move(*model));
  }
  program.file = std::make_shared<ProgramFile>(std::move(file));
  return Error::success();
}

Expected<const ProgramFile &> openProgramFile(const Program &program) {
  if (!program.file)
    if (Error error =
            attach(program, readInputFile(program.source, Holding::Mapped)))
      return error;
  return *program.file;
}

Error takeSnapshot(Program &program) {
  return attach(program, readInputFile(program.source, Holding::Copied),
                [](OnnxModel &model, NamedFiles &files) {
                  return model.copyExternalFiles().moveInto(files);
                });
}

Error restoreSnapshot(Program &program, ReadOnlyFile contents,
                      NamedFiles dataFiles) {
  return attach(program, std::move(contents),
                [&](OnnxModel &, NamedFiles &files) {
                  files = std::move(dataFiles);
                  return Error::success();
                });
}

Expected<bool> fileTakesOperand(const Program &program, llvm::StringRef name) {
  if (!isOnnxFile(program))
    return name.consume_front("arg") && llvm::all_of(name, llvm::isDigit);
  Expected<const ProgramFile &> file = openProgramFile(program);
  if (!file)
    return file.takeError();
  return llvm::any_of(file->model->graph().input(), [&](const auto &input) {
    return input.name() == name || identifierFor(input.name()) == name;
  });
}

Expected<std::vector<std::string>> findDataFiles(const Program &program) {
  if (!isOnnxFile(program))
    return std::vector<std::string>();
  Expected<const ProgramFile &> file = openProgramFile(program);
  if (!file)
    return file.takeError();
  return file->model->externalLocations();
}

} // namespace epifuse
