#include "csrc/broadcast/sum_to.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/cpu.h"
#include "csrc/broadcast/plan.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::sum_to {

namespace {

struct Settings {
  Blocks blocks;
  int mapped;  // the first axes, which come from vmap and are never summed
  mx::Dtype dtype;
};

mx::Shape result_shape(mx::Shape like, const mx::Shape& full, int mapped) {
  std::copy_n(full.begin(), mapped, like.begin());
  return like;
}

Problem problem_of(const Views& inputs, const Settings& settings) {
  return make_problem(inputs[1], inputs.size() > 2 ? &inputs[2] : nullptr,
                      result_shape(inputs[0].shape, inputs[1].shape, settings.mapped),
                      settings.blocks, Element(settings.dtype.val()));
}

// The inputs are `like`, a, and perhaps b, all of one rank.
class SumTo : public Op {
 public:
  SumTo(mx::Stream stream, Settings settings) : Op(stream), settings_(settings) {}

  static mx::array of(std::vector<mx::array> inputs, Settings settings, mx::Stream stream) {
    return apply(std::make_shared<SumTo>(stream, settings), std::move(inputs), settings.dtype);
  }

  const char* name() const override { return "MkSumTo"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    const mx::Shape& full = inputs[1].shape();
    mx::Shape shape = result_shape(inputs[0].shape(), full, settings_.mapped);
    bool fits = inputs.back().shape() == full;
    for (int back = 1; back <= int(full.size()); back++) {
      int block = settings_.blocks.from_end(back);
      fits &= shape.end()[-back] == 1 || shape.end()[-back] == ceil_div(full.end()[-back], block);
    }
    if (!fits)
      refuse("grad", "Shapes ", full, " and ", inputs.back().shape(),
             " do not sum to a gradient of shape ", shape,
             ". Compile this function without shapeless=True.");
    return {shape};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    return {multilinear_jvp(primals, tangents, argnums,
                            [&](auto inputs) { return of(inputs, settings_, stream()); })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    mx::array spread = expand(cotangents[0], -1, settings_.blocks.columns, primals[1]);
    spread = expand(spread, -2, settings_.blocks.rows, primals[1]);
    spread = broadcast_like(spread, primals[1], stream());
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      mx::array gradient = spread;
      if (primals.size() > 2) gradient = mx::multiply(gradient, primals[3 - argnum], stream());
      gradients.push_back(mx::astype(gradient, primals[argnum].dtype(), stream()));
    }
    return gradients;
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    std::vector<mx::array> factors;
    for (size_t i = 1; i < inputs.size(); i++)
      factors.push_back(batch_first(inputs[i], axes[i], stream()));
    // Only the shape of `like` counts, and that is the same for the whole batch.
    if (factors.size() > 1)
      factors = {broadcast_like(factors[0], factors[1], stream()),
                 broadcast_like(factors[1], factors[0], stream())};
    factors.insert(factors.begin(), batch_first(inputs[0], axes[0], stream()));
    mx::array result =
        of(factors, {settings_.blocks, settings_.mapped + 1, settings_.dtype}, stream());
    bool like_alone =
        axes[0] >= 0 && result.shape(0) != factors[0].shape(0) && result.shape(0) == 1;
    return {like_alone ? broadcast_like(result, factors[0], stream()) : result};
  }

  void describe(std::string& key) const override {
    append(key, settings_.blocks, settings_.mapped, settings_.dtype.val());
  }

  // Only the shapes at evaluation tell that nothing was broadcast.
  const mx::array* ready_result(const std::vector<mx::array>& inputs,
                                const mx::array& out) const override {
    const mx::array& a = inputs[1];
    return inputs.size() == 2 && a.shape() == out.shape() && a.dtype() == out.dtype() ? &a
                                                                                      : nullptr;
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    Plan plan;
    Problem problem = problem_of(inputs, settings_);
    add_sum(plan, problem, {Source::input, 1, Access::read, problem.a},
            {Source::input, int(inputs.size()) - 1, Access::read, problem.b}, limits);
    return plan;
  }

  CpuTask cpu_task() const override {
    return [settings = settings_](const Views& views, const void* const* inputs,
                                  void* const* outputs) {
      run_on_cpu(problem_of(views, settings), inputs[1], inputs[views.size() - 1], outputs[0]);
    };
  }

 private:
  // Repeats each entry over its block. Only second derivatives come here.
  mx::array expand(const mx::array& sums, int axis, int block, const mx::array& full) {
    if (block == 1) return sums;
    // The indices come from the shapes at evaluation, since shapeless compile would keep those of
    // mx::arange and mx::take.
    mx::Stream s = stream();
    mx::array ones = line_like(full, axis, s);
    mx::array blocks =
        mx::floor_divide(mx::cumsum(ones, axis, false, false, s), mx::array(block), s);
    mx::array last =
        mx::subtract(mx::number_of_elements(sums, {axis}, false, mx::int32, s), mx::array(1), s);
    return mx::take_along_axis(sums, mx::stop_gradient(mx::minimum(blocks, last, s), s), axis, s);
  }

  Settings settings_;
};

}  // namespace

}  // namespace mk::sum_to

namespace mk {

mx::array sum_like(const mx::array& like, const mx::array& a, const std::optional<mx::array>& b,
                   sum_to::Blocks blocks, mx::Stream stream) {
  std::vector<mx::array> inputs = {with_rank(mx::stop_gradient(like, stream), a.ndim(), 0, stream),
                                   a};
  if (b) inputs.push_back(*b);
  mx::Dtype dtype = mx::issubdtype(like.dtype(), mx::floating) ? like.dtype() : mx::float32;
  return with_rank(sum_to::SumTo::of(inputs, {blocks, 0, dtype}, stream), like.ndim(), 0, stream);
}

mx::array sum_parts_like(const mx::array& like, const mx::array& a, mx::Stream stream) {
  auto sum = [&](const mx::array& part) { return sum_like(like, part, std::nullopt, {}, stream); };
  mx::array real = sum(mx::real(a, stream));
  if (like.dtype() != mx::complex64) return real;
  mx::array i(mx::complex64_t(0, 1));
  return mx::add(real, mx::multiply(sum(mx::imag(a, stream)), i, stream), stream);
}

}  // namespace mk
