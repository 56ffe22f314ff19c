#include "epifuse/Runtime/HostKernel.h"

#include "LinkedKernel.h"
#include "ShimBuilder.h"
#include "epifuse/Support/Progress.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/MathExtras.h"

using namespace epifuse;

namespace {
class MemoryStream : public llvm::raw_ostream {
public:
  explicit MemoryStream(char *start)
      : raw_ostream(/*unbuffered=*/true), start(start) {}

private:
  void write_impl(const char *bytes, size_t count) override {
    std::memcpy(start + std::exchange(written, written + count), bytes, count);
  }
  uint64_t current_pos() const override { return written; }

  char *start;
  uint64_t written = 0;
};
} // namespace

llvm::Error LinkedKernel::loadWeights(const Contents &file) {
  if (llvm::Error error =
          Array::allocate(ElementType::U8, static_cast<int64_t>(file.size))
              .moveInto(weights))
    return error;
  MemoryStream stream(weights.bytes().data());
  file.write(stream);
  char **address = nullptr;
  llvm::cantFail(objects.find(SHIM_WEIGHTS, address));
  *address = weights.bytes().data();
  return llvm::Error::success();
}

struct HostKernel::Code : LinkedKernel {
  Lap lap;
};

static void forwardLap(const HostKernel::Lap *lap, int32_t finishedSteps) {
  if (*lap)
    (*lap)(finishedSteps);
}

/// Adds the ShimLap of Shim.h, with the addresses of this process in it.
static void addLap(llvm::Module &module, const HostKernel::Lap &lap) {
  llvm::IRBuilder<> builder(module.getContext());
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(builder.getVoidTy(), builder.getInt32Ty(), false),
      llvm::Function::ExternalLinkage, SHIM_LAP, module);
  function->setDoesNotThrow();
  builder.SetInsertPoint(
      llvm::BasicBlock::Create(module.getContext(), "", function));
  auto addressOf = [&](auto *pointer) {
    return builder.CreateIntToPtr(
        builder.getInt64(reinterpret_cast<uintptr_t>(pointer)),
        builder.getPtrTy());
  };
  builder.CreateCall(llvm::FunctionType::get(
                         builder.getVoidTy(),
                         {builder.getPtrTy(), builder.getInt32Ty()}, false),
                     addressOf(&forwardLap),
                     {addressOf(&lap), function->getArg(0)});
  builder.CreateRetVoid();
}

llvm::Expected<HostKernel> HostKernel::load(const CompiledKernel &kernel,
                                            const Binding &binding,
                                            const ThreadPool &threads,
                                            Lap lap) {
  Activity activity("Loading the kernel");
  auto code = std::make_shared<Code>();
  code->lap = std::move(lap);
  llvm::Expected<std::string> shim =
      buildObject(kernel.target, [&](llvm::Module &module) {
        addShim(module, kernel);
        if (kernel.marksSteps)
          addLap(module, code->lap);
      });
  if (!shim)
    return shim.takeError();
  code->signature = kernel.signature;
  if (llvm::Error error =
          code->link(kernel.output.str(), *shim, kernel.weightFile))
    return error;
  HostKernel loaded;
  loaded.code = std::move(code);
  loaded.binding = binding;
  loaded.threads = threads;
  if (llvm::Error error = loaded.prepare())
    return error;
  return loaded;
}

static std::vector<int64_t> denseStrides(llvm::ArrayRef<int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i)
    strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

llvm::Expected<void *> HostKernel::allocate(size_t bytes) {
  if (bytes == SIZE_MAX)
    return checkStatus(llvm::to_underlying(Status::InvalidSize),
                       code->signature, binding.sizes);
  auto count = static_cast<int64_t>(llvm::divideCeil(bytes, sizeof(float)));
  if (llvm::Error error = Array::allocate(ElementType::F32, {count})
                              .moveInto(buffers.emplace_back()))
    return error;
  return buffers.back().bytes().data();
}

llvm::Error HostKernel::prepare() {
  const int64_t *sizes = binding.sizes.data();
  for (const Array &array :
       llvm::concat<const Array>(binding.operands, binding.results)) {
    pointers.push_back(array.bytes().data());
    strides.push_back(denseStrides(array.shape()));
    strideLists.push_back(strides.back().data());
  }

  for (auto [index, operand] : llvm::enumerate(code->signature.operands)) {
    if (!operand.packed)
      continue;
    llvm::Expected<void *> packed = allocate(code->packSize(sizes, index));
    if (!packed)
      return packed.takeError();
    size_t status =
        code->pack(sizes, index, pointers[index], strideLists[index], *packed);
    if (llvm::Error error = checkStatus(status, code->signature, binding.sizes))
      return error;
    pointers[index] = *packed;
  }

  workspaceBytes = code->workspaceSize(sizes, threads.count());
  return allocate(workspaceBytes).moveInto(workspace);
}

llvm::Error HostKernel::run() {
  ShimThreads lent = {
      static_cast<int>(threads.count()), &threads,
      [](void *pool, void (*task)(void *, size_t), void *argument, size_t n) {
        static_cast<ThreadPool *>(pool)->parallelFor(task, argument, n);
      }};
  size_t status =
      code->call(binding.sizes.data(), pointers.data(), strideLists.data(),
                 workspace, workspaceBytes, lent.count > 1 ? &lent : nullptr);
  return checkStatus(status, code->signature, binding.sizes);
}
