#include "csrc/bindings.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "csrc/runtime/cpu/isa.h"
#include "csrc/runtime/cpu/parallel_for.h"
#include "csrc/runtime/gpu/launcher.h"
#include "mlx/utils.h"

namespace mk {

mx::Stream stream_for(const char* op, nb::handle stream, const mx::array& input) {
  mx::StreamOrDevice choice;
  if (!stream.is_none() && !nb::try_cast(stream, choice)) {
    throw nb::type_error((std::string("[") + op +
                          "] stream must be a Stream, a Device or None, got " +
                          nb::inst_name(stream).c_str() + ".")
                             .c_str());
  }
  mx::Stream result = mx::to_stream(choice);
  if (input.dtype() == mx::float64 && result.device == mx::Device::gpu) {
    throw std::invalid_argument(
        std::string("[") + op +
        "] The GPU has no float64. Pass stream=mx.cpu, or cast to float32.");
  }
  return result;
}

}  // namespace mk

NB_MODULE(_ext, module) {
  // Fails if MLX was built with a nanobind whose types ours cannot see.
  module.def("accept_array", [](const mk::mx::array&) {});
  // Whether grad, jvp, vmap or compile is tracing this array.
  module.def("is_traced", [](const mk::mx::array& a) { return a.is_tracer(); });
  module.def("gpu_core_count", [] {
    return mk::gpu_launcher().limits(mk::mx::default_stream(mk::mx::Device::gpu)).cores;
  });
  module.def("thread_count", &mk::thread_count);
  module.def("set_thread_count", &mk::set_thread_count);
  module.def("simd_variants", &mk::isa_names);
  module.def("simd", &mk::isa_name);
  module.def("set_simd", &mk::select_isa);
  mk::bind_quantized(module);
  mk::bind_attention(module);
  mk::bind_dispatch(module);
  mk::bind_elementwise(module);
  mk::bind_fft(module);
  mk::bind_hadamard(module);
  mk::bind_matmul(module);
  mk::bind_reduce(module);
  mk::bind_select(module);
  mk::bind_test_seam(module.def_submodule("seam"));
}
