// Elementwise ops that broadcast, compute in at least float32, and round once to `dtype`. MLX's own
// would take a pass for each cast and operator, and their derivatives keep traced shapes.
//
// Inputs have any real dtype. Where noted, `a` and `dtype` may be complex.
#pragma once

#include "csrc/runtime/view.h"
#include "mlx/stream.h"

namespace mk::elementwise {

// a * b. `a` may be complex.
mx::array multiply(const mx::array& a, const mx::array& b, mx::Dtype dtype, mx::Stream stream);

mx::array subtract(const mx::array& a, const mx::array& b, mx::Dtype dtype, mx::Stream stream);

// a * of_a + b * of_b.
mx::array add(const mx::array& a, const mx::array& b, float of_a, float of_b, mx::Dtype dtype,
              mx::Stream stream);

// (a - b) * c.
mx::array scale_difference(const mx::array& a, const mx::array& b, const mx::array& c,
                           mx::Dtype dtype, mx::Stream stream);

// `a` where the bool `kept` is true, and 0 elsewhere, even for NaN. `a` may be complex.
mx::array keep(const mx::array& a, const mx::array& kept, mx::Dtype dtype, mx::Stream stream);

// a * (b / c) in float32, and 0 where c is no more than `least`.
mx::array scale_by_ratio(const mx::array& a, const mx::array& b, const mx::array& c, float least,
                         mx::Stream stream);

// z * abs(z)^exponent * b for a complex z of any size, and 0 where z is.
mx::array scale_by_magnitude(const mx::array& z, float exponent, const mx::array& b,
                             mx::Stream stream);

}  // namespace mk::elementwise
