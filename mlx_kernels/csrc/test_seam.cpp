// The one way in for tests: other limits for the planners, and a Python launcher on CPU streams.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "csrc/bindings.h"
#include "csrc/runtime/gpu/nvrtc.h"
#include "csrc/runtime/gpu/source.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/compile.h"

namespace mk {

namespace {

// The address and size of the bytes that an array covers, and where its first element is: in
// them, and in its buffer. A GPU's buffers are aligned, although the CPU's need not be.
using Extent = std::tuple<uintptr_t, int64_t, int64_t, int64_t>;

Extent extent_of(const mx::array& array) {
  if (array.size() == 0) return {};
  int64_t low = 0, high = 0, itemsize = array.itemsize();
  for (size_t d = 0; d < array.ndim(); d++) {
    int64_t reach = (array.shape(d) - 1) * array.strides(d) * itemsize;
    (reach < 0 ? low : high) += reach;
  }
  return {uintptr_t(array.data<char>() + low), high - low + itemsize, -low, array.offset()};
}

// Calls target.compile(launch), which returns the pipeline's thread limit, and
// target.run(launch, extents), which must finish before it returns.
class PythonLauncher : public Launcher {
 public:
  nb::object target;
  // As if the last call were still in a GPU's queue.
  std::vector<mx::array> kept;

  GpuLimits limits(mx::Stream) override { return apple_limits; }

  Pipeline compile(const Launch& launch, mx::Stream stream) override {
    nb::gil_scoped_acquire gil;
    return {nb::cast<int>(target.attr("compile")(launch)),
            [this, launch, stream](std::vector<mx::array>& arrays) {
              allocate_created(launch.buffers, arrays);
              mx::synchronize(stream);
              std::vector<Extent> extents;
              for (const mx::array& array : arrays) extents.push_back(extent_of(array));
              nb::gil_scoped_acquire gil;
              target.attr("run")(launch, extents);
            }};
  }

  void keep(std::vector<mx::array> arrays, mx::Stream) override { kept = std::move(arrays); }
  bool orders_scratch() const override { return true; }
};

}  // namespace

void bind_test_seam(nb::module_ module) {
  nb::class_<GpuLimits>(module, "GpuLimits")
      .def(nb::init<int, int, int, int64_t, bool, int, bool, bool>(),
           nb::arg("max_threads") = apple_limits.max_threads,
           nb::arg("threadgroup_bytes") = apple_limits.threadgroup_bytes,
           nb::arg("cores") = apple_limits.cores,
           nb::arg("max_launch_work") = apple_limits.max_launch_work, nb::arg("has_wgmma") = false,
           nb::arg("registers") = apple_limits.registers, nb::arg("is_tuned") = false,
           nb::arg("has_pair_units") = false);
  nb::enum_<Access>(module, "Access")
      .value("read", Access::read)
      .value("create", Access::create)
      .value("update", Access::update);
  nb::class_<Launch>(module, "Launch")
      .def_ro("function", &Launch::function)
      .def_ro("groups", &Launch::groups)
      .def_ro("threads", &Launch::threads)
      .def_ro("registers", &Launch::registers)
      .def_ro("threadgroup_bytes", &Launch::threadgroup_bytes)
      .def_prop_ro("config", [](const Launch& launch) { return launch.config.text(); })
      .def_prop_ro("name", &kernel_name)
      .def_prop_ro("metal_source", &metal_source)
      .def_prop_ro("params",
                   [](const Launch& launch) {
                     return nb::bytes(launch.params.data(),
                                      launch.params.size() * sizeof(uint32_t));
                   })
      .def_prop_ro("access",
                   [](const Launch& launch) {
                     std::vector<Access> access;
                     for (const Binding& binding : launch.buffers) access.push_back(binding.access);
                     return access;
                   })
#ifndef __APPLE__
      .def("cubin",
           [](const Launch& launch, int capability) {
             std::string cubin = compile_cubin(cuda_source(launch), capability);
             return nb::bytes(cubin.data(), cubin.size());
           })
#endif
      ;
  module.def(
      "override",
      [](std::optional<GpuLimits> limits, nb::object target) {
        static auto* launcher = new PythonLauncher;
        launcher->target = target;
        launcher->kept.clear();
        override_launches(limits, target.is_none() ? nullptr : launcher);
      },
      nb::arg("limits").none() = nb::none(), nb::arg("launcher").none() = nb::none());
  // MLX's Python API lacks this mode. mx.enable_compile ends it.
  module.def("compile_without_fusing", [] { mx::set_compile_mode(mx::CompileMode::no_fuse); });
}

}  // namespace mk
