// Memory for the CPU kernels, from MLX's allocator, which keeps some freed pages at hand.
#pragma once

#include <new>

#include "mlx/allocator.h"

namespace mk {

struct OutOfMemory : std::bad_alloc {
  const char* what() const noexcept override {
    return "[mlx_kernels] There is not enough memory for this call. Free some arrays, call "
           "mx.clear_cache(), or use a smaller input.";
  }
};

// Throws where MLX's allocator would give a null buffer.
mlx::core::allocator::Data allocate(size_t bytes);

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
