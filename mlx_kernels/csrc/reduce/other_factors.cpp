#include "csrc/reduce/other_factors.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/elementwise/ops.h"
#include "csrc/runtime/graph/op.h"
#include "csrc/runtime/graph/passthrough.h"
#include "mlx/ops.h"

namespace mk::reduce {

namespace {

Rows with_values(Rows rows, mx::array x) {
  rows.x_ = std::move(x);
  return rows;
}

// z over its magnitude, and 1 for 0.
mx::array phase(const mx::array& z, mx::Stream s) {
  return mx::add(elementwise::scale_by_magnitude(z, -1, mx::array(1.0f), s),
                 mx::equal(z, mx::array(0.0f), s), s);
}

// A constant. MLX's own `abs` of a complex array fails under mx.compile on CUDA.
mx::array magnitude(const mx::array& given, mx::Stream s) {
  mx::array a = mx::stop_gradient(given, s);
  if (a.dtype() != mx::complex64) return mx::abs(a, s);
  return mx::real(mx::multiply(a, mx::conjugate(phase(a, s), s), s), s);
}

// The gradient kernel is real, so it takes the magnitudes. A product of phases is always in range.
mx::array complex_other_factors(const Rows& rows, const mx::array& weights) {
  mx::Stream s = rows.stream_;
  mx::array phases = phase(rows.x_, s);
  mx::array of_row = mx::multiply(rows.reduced(op_prod, phases), phase(weights, s), s);
  mx::array sizes = with_values(rows, magnitude(rows.x_, s))
                        .fused(prod_gradient, magnitude(weights, s), mx::float32);
  return rows.selected(rows.times(mx::multiply(of_row, mx::conjugate(phases, s), s), sizes));
}

// True at the first selected value of least magnitude in each row.
mx::array first_least(Rows rows) {
  mx::Stream s = rows.stream_;
  // The positions come from the shapes at evaluation, which mx::arange's would not.
  mx::array x = mx::stop_gradient(rows.x_, s), position(0u);
  for (int axis : reduced_axes(rows.settings_, x.ndim())) {
    mx::array steps = mx::astype(line_like(x, axis - x.ndim(), s), mx::uint32, s);
    mx::array extent = mx::number_of_elements(x, {axis}, false, mx::uint32, s);
    position =
        mx::add(mx::multiply(position, extent, s), mx::cumsum(steps, axis, false, false, s), s);
  }
  // With a selection, an empty row has an index too.
  if (!rows.where_) rows.where_ = mx::array(true);
  return mx::stop_gradient(mx::equal(position, rows.reduced(op_argmin, magnitude(x, s)), s), s);
}

// The Hessian of the product times v. Its entry (i, j) is the product of all values but those two:
// the slope of i, over value j. Dividing by a row's least value would fail for 0, and would swamp
// the other terms, so the column of that value is instead the slopes of the row without it.
mx::array hessian_times(const Rows& rows, const mx::array& given) {
  mx::Stream s = rows.stream_;
  const mx::array x = rows.selected(rows.x_), v = rows.selected(given);
  mx::Dtype dtype = mx::promote_types(x.dtype(), rows.working_);
  auto keep_or_one = [&](const mx::array& a, const mx::array& kept) {
    return mx::add(rows.keep(a, kept), mx::stop_gradient(mx::logical_not(kept, s), s), s);
  };
  auto row_sum = [&](const mx::array& a) { return rows.reduced(op_sum, a); };
  auto spread = [&](const mx::array& a) { return broadcast_like(a, x, s); };

  mx::array least = first_least(rows), others = mx::logical_not(least, s);
  mx::array nonzero = mx::not_equal(x, rows.number(0), s);
  Rows without_least = with_values(rows, keep_or_one(x, others));
  mx::array result =
      rows.keep(other_factors(without_least, row_sum(rows.keep(v, least)), dtype), others);

  // A second zero meets only the first.
  mx::array second_zeros = mx::logical_and(others, mx::logical_not(nonzero, s), s);
  mx::array their_entries =
      rows.keep(other_factors(without_least, rows.number(1), dtype), second_zeros);
  result = mx::add(result, rows.keep(row_sum(mx::multiply(their_entries, v, s)), least), s);

  mx::array divides = mx::logical_and(others, nonzero, s);
  mx::array dividends = rows.keep(v, divides), divisors = keep_or_one(x, divides);
  if (dtype == mx::complex64) {
    // A complex division squares its divisor.
    mx::array unit = mx::reciprocal(magnitude(divisors, s), s);
    dividends = rows.times(dividends, unit), divisors = rows.times(divisors, unit);
  }
  mx::array ratios = mx::divide(dividends, divisors, s);
  // The ratios' size goes into the kernel, which keeps the exponent of a slope apart.
  mx::array size = rows.reduced(op_absmax, magnitude(ratios, s));
  size = keep_or_one(size, mx::not_equal(size, rows.number(0), s));
  ratios = rows.times(ratios, mx::reciprocal(size, s));
  mx::array rest = mx::subtract(spread(row_sum(ratios)), ratios, s);
  return rows.selected(mx::add(result, mx::multiply(other_factors(rows, size, dtype), rest, s), s));
}

// Passes on slopes that are already computed, and gives them their derivatives. The inputs are the
// values, the weights, the slopes, and `where` if there is one.
class OtherFactors : public Passthrough {
 public:
  OtherFactors(mx::Stream stream, const Settings& settings)
      : Passthrough(stream, 2), settings_(settings) {}

  static mx::array of(std::vector<mx::array> inputs, const Settings& settings, mx::Stream stream) {
    for (size_t i = 2; i < inputs.size(); i++) inputs[i] = mx::stop_gradient(inputs[i], stream);
    return apply(std::make_shared<OtherFactors>(stream, settings), std::move(inputs));
  }

  const char* name() const override { return "MkOtherFactors"; }
  bool is_equivalent(const Primitive& other) const override {
    return settings_.axes == static_cast<const OtherFactors&>(other).settings_.axes;
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    Rows rows = rows_of(primals);
    mx::Dtype dtype = primals[2].dtype();
    std::optional<mx::array> total;
    for (size_t i = 0; i < argnums.size(); i++) {
      mx::array tangent =
          mx::astype(tangents[i], mx::promote_types(dtype, rows.working_), stream());
      mx::array term = argnums[i] == 0 ? hessian_times(rows, weighted(primals, tangent))
                                       : other_factors(rows, tangent, tangent.dtype());
      total = total ? mx::add(*total, term, stream()) : term;
    }
    return {mx::astype(*total, dtype, stream())};
  }

  // The Hessian is symmetric.
  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    mx::Stream s = stream();
    Rows rows = rows_of(primals);
    mx::Dtype dtype = mx::promote_types(primals[2].dtype(), rows.working_);
    mx::array v = rows.selected(mx::conjugate(mx::astype(cotangents[0], dtype, s), s));
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      mx::array full = argnum == 0 ? hessian_times(rows, weighted(primals, v))
                                   : mx::multiply(other_factors(rows, rows.number(1), dtype), v, s);
      gradients.push_back(sum_parts_like(primals[argnum], mx::conjugate(full, s), s));
    }
    return gradients;
  }

  std::pair<std::vector<mx::array>, std::vector<int>> vmap(const std::vector<mx::array>& inputs,
                                                           const std::vector<int>& axes) override {
    if (std::ranges::max(axes) < 0) return {{of(inputs, settings_, stream())}, {-1}};
    std::vector<mx::array> moved = batch_first_in_one_rank(inputs, axes, stream());
    moved[0] = broadcast_like(moved[0], moved[2], stream());
    return {{of(moved, settings_, stream())}, {0}};
  }

 private:
  Rows rows_of(const std::vector<mx::array>& inputs) {
    return {inputs[0], inputs.size() > 3 ? std::optional(inputs[3]) : std::nullopt, settings_,
            stream()};
  }

  mx::array weighted(const std::vector<mx::array>& inputs, const mx::array& v) {
    return mx::multiply(broadcast_like(inputs[1], v, stream()), v, stream());
  }

  Settings settings_;
};

}  // namespace

mx::array other_factors(const Rows& rows, const mx::array& weights, mx::Dtype dtype) {
  mx::array slopes = dtype == mx::complex64 ? complex_other_factors(rows, weights)
                                            : rows.fused(prod_gradient, weights, dtype);
  std::vector<mx::array> inputs = {rows.x_, weights, slopes};
  if (rows.where_) inputs.push_back(*rows.where_);
  return OtherFactors::of(std::move(inputs), rows.settings_, rows.stream_);
}

}  // namespace mk::reduce
