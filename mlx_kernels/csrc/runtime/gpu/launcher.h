// Launchers encode launches and decide nothing. There is one for Metal, and one for CUDA.
#pragma once

#include <functional>

#include "csrc/runtime/gpu/plan.h"
#include "mlx/array.h"
#include "mlx/stream.h"

namespace mk {

namespace mx = mlx::core;

// A compiled launch, ready to be encoded any number of times.
struct Pipeline {
  int max_threads;
  // Takes one array for each of the launch's buffers, and allocates those that it creates.
  std::function<void(std::vector<mx::array>&)> encode;
};

class Launcher {
 public:
  virtual ~Launcher() = default;
  virtual GpuLimits limits(mx::Stream stream) = 0;
  virtual Pipeline compile(const Launch& launch, mx::Stream stream) = 0;
  // Keeps scratch and tables alive until the launches encoded so far have run.
  virtual void keep(std::vector<mx::array> arrays, mx::Stream stream) = 0;
  // Whether launches that update the same scratch run in order, even if nothing else links them.
  // MLX puts no fence between Metal's command buffers for the sake of temporaries.
  virtual bool orders_scratch() const { return false; }
};

// The launcher for this platform's GPU.
Launcher& gpu_launcher();

// For launchers on whose device the ordinary allocator's memory is the right kind.
inline void allocate_created(const std::vector<Binding>& bindings, std::vector<mx::array>& arrays) {
  for (size_t slot = 0; slot < arrays.size(); slot++) {
    if (bindings[slot].access != Access::create) continue;
    arrays[slot].set_data(mx::allocator::malloc(arrays[slot].nbytes()));
  }
}

}  // namespace mk
