#include "csrc/runtime/cpu/host_memory.h"

#include <sys/mman.h>

namespace mk {

constexpr size_t line = 64;

mlx::core::allocator::Data allocate(size_t bytes) {
  auto data = mlx::core::allocator::malloc(bytes);
  if (!data.buffer().ptr()) throw OutOfMemory();
  return data;
}

HostMemory::HostMemory(size_t bytes)
    : buffer(allocate(bytes + line)), offset(-uintptr_t(buffer.buffer().raw_ptr()) % line) {
#ifdef __linux__
  // Faulting in a large new buffer page by page takes longer than most kernels do.
  constexpr size_t page = 4096;
  size_t skipped = -uintptr_t(data<char>()) % page;
  if (bytes >= 4 << 20) madvise(data<char>() + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

}  // namespace mk
