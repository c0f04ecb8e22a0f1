// Memory for the CPU kernels, from MLX's allocator, which keeps some freed pages at hand.
#pragma once

#include "mlx/allocator.h"

namespace mk {

// MLX's buffers need not start on a cache line, and then every vector store would straddle two.
struct HostMemory {
  explicit HostMemory(size_t bytes);

  template <typename T>
  T* data() {
    return reinterpret_cast<T*>(static_cast<char*>(buffer.buffer().raw_ptr()) + offset);
  }

  mlx::core::allocator::Data buffer;
  int64_t offset;
};

}  // namespace mk
