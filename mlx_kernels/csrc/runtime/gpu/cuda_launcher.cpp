// Runs the Metal source on NVIDIA GPUs, as precompiled kernels of MLX's CUDA back end.
#include "csrc/runtime/cache.h"
#include "csrc/runtime/gpu/dlsym.h"
#include "csrc/runtime/gpu/launcher.h"
#include "csrc/runtime/gpu/nvrtc.h"
#include "csrc/runtime/gpu/source.h"
#include "mlx/fast.h"
#include "mlx/primitives.h"

namespace mk {

namespace {

// Values of CUdevice_attribute.
enum Attribute { multiprocessors = 16, major = 75, minor = 76, registers = 82, shared_memory = 97 };

int attribute(Attribute which, mx::Stream stream) {
  static auto* get = find_symbol<int(int*, int, int)>({"libcuda.so.1"}, "cuDeviceGetAttribute");
  int value = 0;
  get(&value, which, stream.device.index);
  return value;
}

int capability_of(mx::Stream stream) {
  return 10 * attribute(major, stream) + attribute(minor, stream);
}

// mlx::core::cu::CommandEncoder, which only the CUDA build of libmlx exports.
class Encoder {
 public:
  explicit Encoder(mx::Stream stream) {
    static auto* get = find<void*(mx::Stream)>("_ZN3mlx4core2cu19get_command_encoderENS0_6StreamE");
    encoder_ = get(stream);
  }

  void set_output_array(const mx::array& array) {
    static auto* set = find<void(void*, const mx::array&)>(
        "_ZN3mlx4core2cu14CommandEncoder16set_output_arrayERKNS0_5arrayE");
    set(encoder_, array);
  }

  void add_completed_handler(std::function<void()> handler) {
    static auto* add = find<void(void*, std::function<void()>)>(
        "_ZN3mlx4core2cu14CommandEncoder21add_completed_handlerESt8functionIFvvEE");
    add(encoder_, std::move(handler));
  }

 private:
  template <typename Signature>
  static Signature* find(const char* symbol) {
    return find_symbol<Signature>({"libmlx.so"}, symbol);
  }

  void* encoder_;
};

class CudaLauncher : public Launcher {
 public:
  GpuLimits limits(mx::Stream stream) override {
    return {1024,
            attribute(shared_memory, stream),
            attribute(multiprocessors, stream),
            INT64_MAX,
            capability_of(stream) == 90,
            attribute(registers, stream),
            true,
            true};
  }

  Pipeline compile(const Launch& launch, mx::Stream stream) override {
    int capability = capability_of(stream);
    if (capability < 80) {
      throw std::runtime_error("[mlx_kernels] The kernels need compute capability 8.0 or later.");
    }
    std::string name = cuda_name(launch);
    auto cubin = cubins_.get(name + "@" + std::to_string(capability),
                             [&] { return compile_cubin(cuda_source(launch), capability); });

    // Building the node copies and hashes the machine code, so its primitive is kept for reuse.
    size_t existing = std::ranges::count_if(
        launch.buffers, [](const Binding& binding) { return binding.access != Access::create; });
    std::vector<mx::fast::ScalarArg> words;
    for (size_t i = 0; i < launch.params.size(); i++) {
      if (cuda_passes(launch, i)) words.emplace_back(int(launch.params[i]));
    }
    auto node = mx::fast::precompiled_cuda_kernel(
        name, *cubin, std::vector(existing, mx::array({1}, mx::float32, nullptr, {})), {{1}},
        {mx::float32}, words, {int(launch.groups * launch.threads), 1, 1}, {launch.threads, 1, 1},
        launch.threadgroup_bytes, std::nullopt, false, stream);

    return {launch.threads, [kernel = node[0].primitive_ptr(), bindings = launch.buffers,
                             stream](std::vector<mx::array>& arrays) {
              std::vector<mx::array> inputs, created;
              inputs.reserve(arrays.size());
              for (size_t slot = 0; slot < arrays.size(); slot++) {
                Access access = bindings[slot].access;
                if (access == Access::update) Encoder(stream).set_output_array(arrays[slot]);
                (access == Access::create ? created : inputs).push_back(std::move(arrays[slot]));
              }
              kernel->eval_gpu(inputs, created);
            }};
  }

  void keep(std::vector<mx::array> arrays, mx::Stream stream) override {
    Encoder(stream).add_completed_handler([arrays = std::move(arrays)] {});
  }

  bool orders_scratch() const override { return true; }

 private:
  Cache<std::string> cubins_{512};
};

}  // namespace

Launcher& gpu_launcher() {
  // Never destroyed, since other threads may still evaluate while the process exits.
  static auto* launcher = new CudaLauncher;
  return *launcher;
}

}  // namespace mk
