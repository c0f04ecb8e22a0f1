#include "csrc/runtime/gpu/nvrtc.h"

#include <memory>

#include "csrc/runtime/gpu/dlsym.h"

namespace mk {

namespace {

template <typename... Arguments>
int nvrtc(const std::string& function, Arguments... arguments) {
  // MLX's own NVRTC suits the driver, and PyTorch may have loaded another. With MLX's CPU build,
  // the tests load one by name.
  return find_symbol<int(Arguments...)>({"libmlx.so", "libnvrtc.so.13"},
                                        ("nvrtc" + function).c_str())(arguments...);
}

std::string fetch(void* program, const std::string& what) {
  size_t size = 0;
  nvrtc("Get" + what + "Size", program, &size);
  std::string text(size, '\0');
  nvrtc("Get" + what, program, text.data());
  return text;
}

}  // namespace

std::string compile_cubin(const std::string& source, int capability) {
  // Hopper's own matrix instructions need the target that runs on Hopper alone.
  std::string target =
      "--gpu-architecture=sm_" + std::to_string(capability) + (capability == 90 ? "a" : "");
  const char* options[] = {target.c_str(), "--std=c++17", "--device-as-default-execution-space"};

  void* program = nullptr;
  nvrtc("CreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  std::shared_ptr<void> destroy(nullptr, [&](void*) { nvrtc("DestroyProgram", &program); });
  if (nvrtc("CompileProgram", program, int(std::size(options)), options) != 0) {
    throw std::runtime_error("[mlx_kernels] NVRTC refused a kernel:\n" +
                             fetch(program, "ProgramLog"));
  }
  return fetch(program, "CUBIN");
}

}  // namespace mk
