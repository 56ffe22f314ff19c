// What is behind an epifuse_kernel. It stands for a program at every size, and
// gains one Instance, with machine code and packed operands, for each
// combination of types, ranks, broadcasts and transposed views that it is
// called with.

#ifndef EPIFUSE_LIB_CAPI_KERNEL_H
#define EPIFUSE_LIB_CAPI_KERNEL_H

#include "Arrays.h"
#include "KernelCache.h"

#include <atomic>
#include <forward_list>

namespace epifuse {

/// What a kernel shares with all that are bound from it.
struct Family {
  /// Its program lists every operand, in the order of the signatures.
  Request request;
  /// The element type of each operand, if a file or the options declare them.
  /// Otherwise the types follow from each call.
  std::optional<std::vector<ElementType>> declaredTypes;
  /// Views of the program's snapshot.
  std::vector<epifuse_file> files;
  /// Kept so that binding other values loads nothing. Under lockCompiler().
  std::vector<std::shared_ptr<const LinkedKernel>> code;
};

struct BoundOperand {
  /// What `view` shows, unless that is borrowed.
  std::optional<Array> copy;
  epifuse_array view;
  /// The form in which `code` takes it as its operand `index`.
  struct Packed {
    std::shared_ptr<const LinkedKernel> code;
    size_t index;
    Array buffer;
  };
  /// Under lockCompiler().
  std::vector<Packed> packed;
};

struct Instance {
  const LinkedKernel *code;
  /// By operand; null for one that is not packed.
  std::vector<void *> packed;
  /// The code is right only for calls at which none of these is negative. They
  /// number the axes of all operands in a row.
  std::vector<Extent> assumptions;
  /// It serves the calls with these transposed views. It reads those that are
  /// `transposed` where they are, which is all of them or none.
  std::vector<unsigned> views;
  std::vector<unsigned> transposed;
  std::unique_ptr<const Instance> older;
};

/// A call's operands, bound or given, with the code that fits them.
struct Match {
  llvm::SmallVector<const epifuse_array *, 8> operands;
  llvm::SmallVector<int64_t, 8> sizes;
  /// The operands that are transposed views, and worth code of their own.
  llvm::SmallVector<unsigned, 4> views;
  const Instance *instance = nullptr;
  /// Operands in the types that a file declares, with any new elements.
  std::forward_list<std::pair<epifuse_array, Array>> conformed;

  const Signature &signature() const { return instance->code->signature; }
};

class Kernel {
public:
  Kernel(std::shared_ptr<Family> family,
         std::vector<std::shared_ptr<BoundOperand>> bound);
  ~Kernel() { delete newest.load(); }

  static llvm::Expected<std::shared_ptr<Family>>
  createFamily(const char *program, const epifuse_options &options);

  llvm::Expected<std::vector<std::shared_ptr<BoundOperand>>>
  bind(llvm::ArrayRef<const char *> names, llvm::ArrayRef<epifuse_array> values,
       bool borrows) const;

  llvm::Expected<std::vector<std::shared_ptr<BoundOperand>>>
  share(llvm::StringRef name, const Kernel &source,
        llvm::StringRef sourceName) const;

  /// Takes no lock and allocates nothing once the code is there.
  llvm::Error match(llvm::ArrayRef<epifuse_array> given, Match &match) const;

  llvm::Expected<size_t> indexOf(llvm::StringRef operand) const;
  const std::vector<Operand> &operands() const {
    return family->request.program.operands;
  }
  const Instance *newestInstance() const { return newest; }

  const std::shared_ptr<Family> family;
  /// By operand; null for one that a call gives.
  const std::vector<std::shared_ptr<BoundOperand>> bound;
  /// The names of the operands that a call gives.
  std::vector<const char *> freeNames;

private:
  bool findInstance(Match &match) const;
  llvm::Error addInstance(Match &match) const;

  mutable std::atomic<const Instance *> newest = nullptr;
};

/// Packing would keep only the low four bits of a value that is out of range.
llvm::Error checkNibbles(const epifuse_array &operand, llvm::StringRef name);
llvm::Expected<Array> packOperand(const epifuse_array &operand, size_t index,
                                  const LinkedKernel &code,
                                  llvm::ArrayRef<int64_t> sizes);

/// Sets the type, the shape and dense strides of the result `index`.
llvm::Error describeResult(const Match &match, size_t index,
                           epifuse_array &result);

llvm::Error run(const Match &match, llvm::ArrayRef<epifuse_array> results,
                const epifuse_threads *threads);

struct Emitted {
  std::string contents;
  std::string header;
};
llvm::Expected<Emitted> emit(const Kernel &kernel,
                             const epifuse_emit_options &options);

/// A null C string stands for the default, as an empty one does.
inline std::string textOf(const char *text) { return text ? text : ""; }

} // namespace epifuse

#endif // EPIFUSE_LIB_CAPI_KERNEL_H
