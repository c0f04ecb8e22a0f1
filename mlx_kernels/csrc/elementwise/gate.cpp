#include "csrc/elementwise/gate.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/elementwise/ops.h"
#include "metal/elementwise/gate.h"
#include "mlx/ops.h"

namespace mk::elementwise {

namespace {

// A slope's kernel again, for second derivatives.
template <bool ByGate>
mx::array slope_formula(const Call& c) {
  mx::Stream s = c.stream;
  mx::Dtype working = mx::promote_types(c.dtype, mx::float32);
  auto times = [&](const mx::array& a, const mx::array& b) { return multiply(a, b, working, s); };
  auto line = [&](const mx::array& a, float slope, float start) {
    return add(a, mx::array(start), slope, 1, working, s);
  };
  auto within = [&](const mx::array& a, float least, float most) {
    return mx::logical_and(mx::greater_equal(a, mx::array(least), s),
                           mx::less_equal(a, mx::array(most), s), s);
  };
  auto clipped = [&](const mx::array& a, float least, float most) {
    mx::array fixed = mx::clip(mx::stop_gradient(a, s), mx::array(least), mx::array(most), s);
    mx::array moves = within(a, least, most);
    return add(keep(a, moves, working, s), keep(fixed, mx::logical_not(moves, s), working, s), 1, 1,
               working, s);
  };
  auto [a, b, limit, shift] = c.parameters;
  mx::array g = clipped(c.x[0], -saturated_gate, limit), squares = times(g, g);
  mx::array share = mx::sigmoid(times(g, line(squares, b, a)), s);
  mx::array change = broadcast_like(c.x[2], c.x[1], s);
  if (!ByGate)
    return keep(times(times(g, share), change), within(c.x[1], -limit, limit), c.dtype, s);
  mx::array bend = times(times(g, line(share, -1, 1)), line(squares, 3 * b, a));
  mx::array input = line(clipped(c.x[1], -limit, limit), 1, shift);
  return keep(times(times(share, line(bend, 1, 1)), times(input, change)),
              within(c.x[0], -INFINITY, limit), c.dtype, s);
}

}  // namespace

mx::array gate(const mx::array& gate, const mx::array& x, Parameters form, mx::Dtype dtype,
               mx::Stream stream) {
  auto slope_times = [](const Call& c, int input, const mx::array& change) {
    Call call = c;
    call.x.push_back(mx::astype(
        change, mx::issubdtype(change.dtype(), mx::floating) ? change.dtype() : c.dtype, c.stream));
    return input == 0 ? map(op_gate_slope_by_gate, call, {.formula = slope_formula<true>})
                      : map(op_gate_slope_by_input, call, {.formula = slope_formula<false>});
  };
  return map(op_gate, {{gate, x}, form, dtype, stream}, {slope_times});
}

}  // namespace mk::elementwise
