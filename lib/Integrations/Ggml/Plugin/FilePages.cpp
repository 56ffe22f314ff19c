#include "FilePages.h"

#include <cstdint>
#include <fstream>
#include <limits>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

namespace epifuse::ggml {

bool isInSharedMapping(std::span<const std::byte> bytes) {
  auto address = reinterpret_cast<uintptr_t>(bytes.data());
  std::ifstream maps("/proc/self/maps");
  maps.imbue(std::locale::classic());
  uintptr_t begin = 0;
  uintptr_t end = 0;
  char dash = 0;
  std::string permissions;
  while (maps >> std::hex >> begin >> dash >> end >> permissions) {
    if (begin <= address && address + bytes.size() <= end)
      return permissions.ends_with('s');
    maps.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return false;
}

void releasePages(std::span<const std::byte> bytes) {
  auto page = static_cast<uintptr_t>(getpagesize());
  auto address = reinterpret_cast<uintptr_t>(bytes.data());
  uintptr_t begin = (address + page - 1) / page * page;
  uintptr_t end = (address + bytes.size()) / page * page;
  if (begin < end)
    madvise(reinterpret_cast<void *>(begin), end - begin, MADV_DONTNEED);
}

} // namespace epifuse::ggml
