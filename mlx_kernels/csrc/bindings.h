// What the families' bindings share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include "mlx/array.h"
#include "mlx/stream.h"

namespace mk {

namespace nb = nanobind;
namespace mx = mlx::core;

// The stream that a `stream=` argument names, which must be able to compute with `input`'s dtype.
mx::Stream stream_for(const char* op, nb::handle stream, const mx::array& input);

void bind_attention(nb::module_& module);
void bind_dispatch(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_fft(nb::module_& module);
void bind_hadamard(nb::module_& module);
void bind_matmul(nb::module_& module);
void bind_quantized(nb::module_& module);
void bind_reduce(nb::module_& module);
void bind_select(nb::module_& module);
void bind_test_seam(nb::module_ module);

}  // namespace mk
