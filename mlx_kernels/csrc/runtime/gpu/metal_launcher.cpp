// The only code that needs a Mac to run.
#include <IOKit/IOKitLib.h>

#include "csrc/runtime/gpu/launcher.h"
#include "csrc/runtime/gpu/source.h"
#include "mlx/backend/metal/device.h"

namespace mk {

namespace {

// Metal does not tell how many cores a GPU has, but its driver does. A virtual GPU has no driver.
GpuLimits limits_of_this_mac() {
  GpuLimits limits = apple_limits;
  io_service_t gpu =
      IOServiceGetMatchingService(kIOMainPortDefault, IOServiceMatching("AGXAccelerator"));
  if (!gpu) return limits;
  if (CFTypeRef cores =
          IORegistryEntryCreateCFProperty(gpu, CFSTR("gpu-core-count"), kCFAllocatorDefault, 0)) {
    CFNumberGetValue(static_cast<CFNumberRef>(cores), kCFNumberIntType, &limits.cores);
    CFRelease(cores);
  }
  IOObjectRelease(gpu);
  return limits;
}

class MetalLauncher : public Launcher {
 public:
  GpuLimits limits(mx::Stream) override {
    static const GpuLimits limits = limits_of_this_mac();
    return limits;
  }

  Pipeline compile(const Launch& launch, mx::Stream stream) override {
    auto& device = mx::metal::device(stream.device);
    std::string name = kernel_name(launch);
    // MLX owns the library and the pipeline state, and keeps both until the process ends.
    MTL::Library* library = device.get_library(name, [&] { return metal_source(launch); });
    MTL::ComputePipelineState* state = device.get_kernel(name, library);
    if (state->threadExecutionWidth() != 32) {
      throw std::runtime_error("[mlx_kernels] The kernels need simdgroups of 32 threads, but " +
                               device.get_architecture() + " has " +
                               std::to_string(state->threadExecutionWidth()) + ".");
    }
    // Metal drops a dispatch past this limit without an error.
    int max_threads = int(state->maxTotalThreadsPerThreadgroup());
    return {max_threads, [launch, stream, state](std::vector<mx::array>& arrays) {
              encode(launch, stream, state, arrays);
            }};
  }

  void keep(std::vector<mx::array> arrays, mx::Stream stream) override {
    mx::metal::get_command_encoder(stream).add_temporaries(std::move(arrays));
  }

 private:
  static void encode(const Launch& launch, mx::Stream stream, MTL::ComputePipelineState* state,
                     std::vector<mx::array>& arrays) {
    allocate_created(launch.buffers, arrays);
    auto& encoder = mx::metal::get_command_encoder(stream);
    encoder.set_compute_pipeline_state(state);
    int slot = 0;
    for (; slot < int(arrays.size()); slot++) {
      // The encoder counts an output as an input too, so updates wait for earlier writes.
      if (launch.buffers[slot].access == Access::read) {
        encoder.set_input_array(arrays[slot], slot);
      } else {
        encoder.set_output_array(arrays[slot], slot);
      }
    }
    encoder.set_vector_bytes(launch.params, slot);
    encoder.dispatch_threadgroups(MTL::Size(launch.groups, 1, 1), MTL::Size(launch.threads, 1, 1));
  }
};

}  // namespace

Launcher& gpu_launcher() {
  static MetalLauncher launcher;
  return launcher;
}

}  // namespace mk
