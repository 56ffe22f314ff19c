#include "epifuse/Driver/Header.h"

#include "epifuse/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/Triple.h"

using namespace epifuse;
using llvm::StringRef;

static constexpr llvm::StringLiteral kKeywords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch "
    "char class co_await co_return co_yield compl concept const const_cast "
    "consteval constexpr constinit continue contract_assert decltype default "
    "delete do double dynamic_cast else enum explicit export extern false "
    "float for friend goto if inline int long mutable namespace new noexcept "
    "not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static "
    "static_assert static_cast struct switch template this thread_local throw "
    "true try typedef typeid typename typeof typeof_unqual union unsigned "
    "using virtual void volatile while xor xor_eq";

/// What compilers predefine, and standard headers provide without a symbol.
static constexpr llvm::StringLiteral kTakenNames =
    "BUFSIZ EOF FILE I INFINITY NAN NULL alloca assert at_quick_exit atexit "
    "complex errno fpclassify imaginary isfinite isgreater isgreaterequal "
    "isless islessequal islessgreater isnormal isunordered jmp_buf linux main "
    "noreturn offsetof signbit std unix unreachable va_arg va_copy va_end "
    "va_list va_start epifuse_status epifuse_threads";

static bool isReserved(StringRef name) {
  llvm::Regex pattern(
      "^(_.*|.*__.*|EPIFUSE_.*|.*_WORKSPACE_MAX"
      "|(u?int.*|size|ptrdiff|max_align|nullptr|wchar|char[0-9]+)_t"
      "|(U?INT.*|SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)_(MAX|MIN|C|WIDTH))$");
  return pattern.match(name) ||
         llvm::is_contained(llvm::split(kTakenNames, ' '), name);
}

static bool isLibraryFunction(StringRef name) {
  llvm::LibFunc function{};
  if (llvm::TargetLibraryInfoImpl(llvm::Triple("x86_64-linux-gnu"))
          .getLibFunc(name, function))
    return true;
  // LLVM knows only the functions that it optimizes. A search of libm goes on
  // into libc, and into nothing else that this process has loaded.
  return llvm::sys::DynamicLibrary::getLibrary("libm.so.6")
             .getAddressOfSymbol(name.str().c_str()) != nullptr;
}

llvm::Error epifuse::checkKernelName(StringRef name) {
  StringRef fault;
  if (name.empty() || llvm::isDigit(name.front()) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    fault = "is not a C identifier";
  else if (llvm::is_contained(llvm::split(kKeywords, ' '), name))
    fault = "is a keyword of C or C++";
  else if (isReserved(name))
    fault = "is reserved by C, C++ or the generated header";
  else if (isLibraryFunction(name))
    fault = "belongs to the C library";
  else
    return llvm::Error::success();
  return inputError("the kernel's name '" + name + "' " + fault +
                    "; give --name another, of letters, digits and underscores "
                    "and starting with a letter, such as 'dense'");
}
