#include "scaled_gap/primitive.h"

#include "mlx/ops.h"
#include "runtime/cache.h"
#include "runtime/op.h"
#include "runtime/parallel.h"
#include "scaled_gap/cpu_kernel.h"
#include "scaled_gap/plan.h"
#include "sum_to/broadcast.h"
#include "sum_to/primitive.h"

namespace mk::scaled_gap {

namespace {

class ScaledGap : public Op {
 public:
  ScaledGap(mx::Stream stream, mx::Dtype dtype, Parts parts)
      : Op(stream), dtype_(dtype), parts_(parts) {}

  const char* name() const override { return "MkScaledGap"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    return {mx::broadcast_shapes(mx::broadcast_shapes(inputs[0].shape(), inputs[1].shape()),
                                 inputs[2].shape())};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    if (parts_.exponent != 0) return jvp_of(unfused(), primals, tangents, argnums);
    return {sum_of_terms(primals, tangents, argnums, [&](int argnum, const mx::array& tangent) {
      mx::array term = along(argnum, primals, tangent, dtype_);
      // A term has the output's shape only if it has all the operands' axes.
      return broadcast_like(broadcast_like(term, primals[0], stream()), primals[1], stream());
    })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    if (parts_.exponent != 0) return vjp_of(unfused(), primals, cotangents, argnums);
    mx::Dtype working = mx::promote_types(dtype_, mx::float32);
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      mx::array full =
          dtype_ == mx::complex64 && argnum == 2
              ? mx::multiply(mx::conjugate(primals[0], stream()), cotangents[0], stream())
              : along(argnum, primals, cotangents[0], working);
      gradients.push_back(sum_parts_like(primals[argnum], full, stream()));
    }
    return gradients;
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    std::vector<mx::array> x = batch_first_in_one_rank(inputs, axes, stream());
    return {scale_gap(x[0], b_of(x), c_of(x), dtype_, stream(), parts_.exponent)};
  }

  void describe(std::string& key) const override {
    append(key, dtype_.val(), parts_.subtracts, parts_.scales, parts_.exponent);
  }

  std::optional<mx::Strides> output_strides(const Views& inputs) const override {
    return result_strides(inputs);
  }

  bool works_in_place(const std::vector<mx::array>&, int) const override { return true; }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(inputs, Element(dtype_.val()), parts_, limits);
  }

  CpuTask cpu_task() const override {
    return [out = part_of(Element(dtype_.val())), exponent = parts_.exponent](
               const Views& views, const void* const* inputs, void* const* outputs) {
      Dims dims = collapsed_dims(views);
      CpuJob job = {inputs,      {part_of(views[0].element), views[1].element, views[2].element},
                    out,         outputs[0],
                    dims.data(), int(dims.size()),
                    exponent};
      int parts = part_count(views[0].element);
      parallel_for(size_of(dims) / parts, parts,
                   [&, kernel = selected_scaled_gap_kernel()](int64_t begin, int64_t end) {
                     kernel(job, parts * begin, parts * end);
                   });
    };
  }

 private:
  Formula unfused() {
    return [this](const std::vector<mx::array>& inputs) {
      mx::Stream s = stream();
      auto times = [&](const mx::array& a, const mx::array& b) {
        return scale_gap(a, std::nullopt, b, dtype_, s);
      };
      // In units of its larger part, the square of z is in range.
      mx::array z = inputs[0], one(1.0f);
      mx::array unit = mx::maximum(mx::abs(mx::real(z, s), s), mx::abs(mx::imag(z, s), s), s);
      mx::array sounds = mx::greater_equal(unit, mx::array(std::numeric_limits<float>::min()), s);
      unit = mx::stop_gradient(mx::where(sounds, unit, one, s), s);
      z = times(z, mx::reciprocal(unit, s));
      mx::array squares = mx::add(mx::square(mx::real(z, s), s), mx::square(mx::imag(z, s), s), s);
      mx::array power = mx::power(mx::where(mx::stop_gradient(sounds, s), squares, one, s),
                                  mx::array(parts_.exponent / 2), s);
      mx::array weighed =
          times(times(times(z, power), sounds), mx::power(unit, mx::array(parts_.exponent + 1), s));
      return scale_gap(weighed, std::nullopt, c_of(inputs), dtype_, s);
    };
  }

  // The derivative by one input, times `change`.
  mx::array along(int argnum, const std::vector<mx::array>& primals, const mx::array& change,
                  mx::Dtype dtype) {
    if (argnum == 2) return scale_gap(primals[0], b_of(primals), change, dtype, stream());
    mx::array scaled = scale_gap(change, std::nullopt, c_of(primals), dtype, stream());
    return argnum == 0 ? scaled : mx::negative(scaled, stream());
  }

  std::optional<mx::array> b_of(const std::vector<mx::array>& inputs) const {
    return parts_.subtracts ? std::optional(inputs[1]) : std::nullopt;
  }
  std::optional<mx::array> c_of(const std::vector<mx::array>& inputs) const {
    return parts_.scales ? std::optional(inputs[2]) : std::nullopt;
  }

  mx::Dtype dtype_;
  Parts parts_;
};

}  // namespace

}  // namespace mk::scaled_gap

namespace mk {

mx::array scale_gap(const mx::array& a, const std::optional<mx::array>& b,
                    const std::optional<mx::array>& c, mx::Dtype dtype, mx::Stream stream,
                    float exponent) {
  auto op = std::make_shared<scaled_gap::ScaledGap>(
      stream, dtype, scaled_gap::Parts{b.has_value(), c.has_value(), exponent});
  mx::array factor = c ? *c : mx::array(1.0f);
  if (factor.dtype() == mx::bool_) factor = as_constant(factor, stream);
  return Op::apply(
      op,
      {dtype == mx::complex64 ? mx::astype(a, dtype, stream) : a, b ? *b : mx::array(0.0f), factor},
      dtype);
}

}  // namespace mk
