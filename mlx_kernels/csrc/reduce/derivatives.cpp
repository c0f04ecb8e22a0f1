#include "reduce/derivatives.h"

#include "mlx/ops.h"
#include "runtime/op.h"
#include "scaled_gap/primitive.h"
#include "sum_to/broadcast.h"

namespace mk::reduce {

namespace {

// Of prod, min, max or absmax.
Normalize gradient_of(int op) {
  return op == op_prod ? prod_gradient : Normalize(min_gradient + (op - op_min));
}

}  // namespace

std::vector<int> reduced_axes(const Settings& settings, int ndim) {
  std::vector<int> axes;
  for (int d = 0; d < ndim; d++) {
    if (settings.reduces(d, ndim)) axes.push_back(d);
  }
  return axes;
}

Derivatives::Derivatives(const std::vector<mx::array>& primals, const Settings& settings,
                         mx::Stream stream)
    : x_(primals[0]),
      settings_(settings),
      stream_(stream),
      working_(x_.dtype() == mx::float64 ? mx::float64 : mx::float32) {
  if (settings.has_where(primals.size())) where_ = primals[1];
}

mx::array Derivatives::working(const mx::array& a) const {
  return mx::astype(a, working_, stream_);
}

mx::Dtype Derivatives::inexact_dtype(const mx::array& a) const {
  return mx::issubdtype(a.dtype(), mx::inexact) ? a.dtype() : working_;
}

mx::array Derivatives::selected(const mx::array& a) const {
  return where_ ? scale_gap(a, std::nullopt, *where_, inexact_dtype(a), stream_) : a;
}

mx::array Derivatives::reduced(int op, const mx::array& a, Normalize softmax) const {
  auto out = a.dtype() == mx::complex64 ? Element::c64 : Element(working_.val());
  return reduce("grad", a, where_,
                {settings_.axes, 1u << op, softmax, true, settings_.ddof, out, out, out},
                stream_)[0];
}

mx::array Derivatives::fused(Normalize gradient, const mx::array& weights, mx::Dtype dtype) const {
  auto out = Element(dtype.val());
  return reduce("grad", counts_ties(gradient) ? as_constant(x_, stream_) : x_, where_,
                {settings_.axes, 1u << op_logsumexp, gradient, true, settings_.ddof, out, out, out},
                stream_, weights)[0];
}

mx::array Derivatives::unfused(const mx::array& weights) const {
  mx::Dtype dtype = dtype_of(settings_.real_out);
  if (is_of_spread(settings_.softmax))
    return along_slopes(settings_.softmax == var_gradient ? op_var : op_std, weights, dtype);
  if (settings_.softmax == prod_gradient)
    return selected(scale_gap(slopes_of_product(), std::nullopt, weights, dtype, stream_));
  bool of_ties = counts_ties(settings_.softmax);
  mx::array p = of_ties ? fused(settings_.softmax, number(1), working_)
                        : reduced(op_logsumexp, x_, plain_softmax);
  mx::array w = selected(broadcast_like(weights, p, stream_));
  if (weighs_rows(settings_.softmax)) return scale_gap(p, std::nullopt, w, dtype, stream_);
  return selected(settings_.softmax == softmax_gradient
                      ? scale_gap(w, reduced(op_sum, times(p, w)), p, dtype, stream_)
                      : scale_gap(w, times(p, reduced(op_sum, w)), std::nullopt, dtype, stream_));
}

mx::array Derivatives::length(bool inverted) const {
  return mx::number_of_elements(mx::stop_gradient(x_, stream_), reduced_axes(settings_, x_.ndim()),
                                inverted, working_, stream_);
}

mx::array Derivatives::count() const {
  if (!where_) return length(false);
  return mx::stop_gradient(reduced(op_sum, broadcast_like(*where_, x_, stream_)), stream_);
}

mx::array Derivatives::times(const mx::array& a, const mx::array& b) const {
  return scale_gap(a, std::nullopt, b, working_, stream_);
}

Derivatives::Slopes Derivatives::slopes(int op) const {
  // Where nothing is selected the slopes are dropped, but must not bring NaN into second ones.
  auto if_any = [&](const mx::array& a) {
    return where_ ? mx::where(mx::greater(count(), number(0), stream_), a, number(1), stream_) : a;
  };
  auto share = [&](const mx::array& among) { return mx::reciprocal(if_any(among), stream_); };
  switch (op) {
    case op_mean:
      return {number(1), std::nullopt, share(count())};
    case op_logsumexp:
      return {reduced(op, x_, plain_softmax), std::nullopt, number(1)};
    case op_var:
    case op_std: {
      mx::array freedom =
          mx::maximum(mx::subtract(count(), number(settings_.ddof), stream_), number(0), stream_);
      mx::array spread = op == op_var ? number(0.5) : reduced(op_std, x_);
      return {selected(x_), if_any(reduced(op_mean, x_)), share(times(spread, freedom))};
    }
    default:
      return {fused(gradient_of(op), number(1), working_), std::nullopt, number(1)};
  }
}

// The product of the other values. Zeros are set aside, and enter as their sum if there is one.
mx::array Derivatives::slopes_of_product() const {
  mx::array x = working(x_), zero = mx::stop_gradient(mx::equal(x, number(0), stream_), stream_);
  mx::array factors =
      mx::where(where_ ? mx::logical_or(zero, mx::logical_not(*where_, stream_), stream_) : zero,
                number(1), x, stream_);
  mx::array zeros = mx::where(zero, x, number(0), stream_);
  mx::array other_zeros = mx::subtract(reduced(op_sum, zero), zero, stream_);
  auto among = [&](int count) {
    return mx::stop_gradient(mx::equal(other_zeros, number(count), stream_), stream_);
  };
  mx::array of_zeros =
      mx::where(among(1), scale_gap(reduced(op_sum, zeros), zeros, std::nullopt, working_, stream_),
                working(among(0)), stream_);
  mx::array product = broadcast_like(reduced(op_prod, factors), factors, stream_);
  return times(mx::divide(product, factors, stream_), of_zeros);
}

mx::array Derivatives::push_forward(int op, const mx::array& given, mx::Dtype dtype) const {
  // MLX passes a tangent of any dtype on.
  bool alike = (given.dtype() == mx::complex64) == (x_.dtype() == mx::complex64);
  mx::array tangent = alike ? given : mx::astype(given, inexact_dtype(x_), stream_);
  if (op == op_sum) return reduced(op, tangent);
  // Softmax's Jacobian is symmetric.
  if (settings_.softmax == plain_softmax) return fused(softmax_gradient, tangent, dtype);
  Slopes s = slopes(op);
  if (op == op_mean) return mx::multiply(reduced(op_sum, tangent), s.factor, stream_);
  mx::array moves = selected(tangent);
  mx::array total = reduced(op_sum, scale_gap(s.values, s.centre, moves, working_, stream_));
  if (!settings_.softmax) return mx::multiply(total, s.factor, stream_);
  return selected(scale_gap(moves, total, std::nullopt, dtype, stream_));
}

mx::array Derivatives::pull_back(int op, const mx::array& cotangent) const {
  mx::Dtype dtype = inexact_dtype(x_);
  if (op == op_logsumexp) {
    constexpr Normalize gradients[] = {logsumexp_gradient, softmax_gradient, log_softmax_gradient};
    return fused(gradients[settings_.softmax], cotangent, dtype);
  }
  if (op == op_prod || op == op_min || op == op_max || op == op_absmax)
    return fused(gradient_of(op), cotangent, dtype);
  if (op == op_var || op == op_std)
    return fused(op == op_var ? var_gradient : std_gradient, cotangent, dtype);
  if (op == op_sum)
    return selected(broadcast_within(mx::astype(cotangent, dtype, stream_), x_, stream_));
  if (op == op_mean && !where_)
    return broadcast_within(scale_gap(cotangent, std::nullopt, length(true), dtype, stream_), x_,
                            stream_);
  return along_slopes(op, cotangent, dtype);
}

mx::array Derivatives::along_slopes(int op, const mx::array& cotangent, mx::Dtype dtype) const {
  Slopes s = slopes(op);
  mx::array factor = mx::multiply(cotangent, s.factor, stream_);
  mx::array gradient = op == op_mean ? mx::astype(factor, dtype, stream_)
                                     : scale_gap(s.values, s.centre, factor, dtype, stream_);
  return selected(broadcast_within(gradient, x_, stream_));
}

}  // namespace mk::reduce
