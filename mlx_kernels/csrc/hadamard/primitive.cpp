// The Hadamard transform's place in the graph: shapes, derivatives and vmap.
#include "csrc/hadamard/primitive.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/hadamard/cpu.h"
#include "csrc/hadamard/plan.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::hadamard {

namespace {

class Hadamard : public Op {
 public:
  Hadamard(mx::Stream stream, Settings settings) : Op(stream), settings_(std::move(settings)) {}

  const char* name() const override { return "MkHadamard"; }

  // Runs at the call, and again when a shapeless compiled function meets new shapes.
  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    const mx::array& x = inputs[0];
    int extent = x.shape(settings_.axis);
    if (settings_.blocked && extent % settings_.length != 0) {
      refuse("hadamard_transform", "block_size ", settings_.length,
             " does not divide the axis of length ", extent, ".");
    }
    if (!settings_.blocked && extent != settings_.length && extent != 0) {
      refuse("hadamard_transform", "This function was compiled for length ", settings_.length,
             " but got ", extent, ". Compile it without shapeless=True, or give a block_size.");
    }
    if (inputs.size() > 1) {
      const mx::Shape& shape = inputs[1].shape();
      bool matches = shape.back() == extent;
      for (size_t d = 0; d + 1 < shape.size(); d++)
        matches &= shape[d] == 1 || shape[d] == x.shape(d);
      if (!matches)
        refuse("hadamard_transform", "signs has shape ", shape, ", but the axis needs shape (",
               extent, ",).");
    }
    return {x.shape()};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    return {multilinear_jvp(primals, tangents, argnums, [&](auto inputs) {
      return transform(inputs[0], signs_of(inputs), settings_, stream());
    })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    Settings transposed = settings_;
    transposed.inverse = !settings_.inverse;
    const mx::array &x = primals[0], &cotangent = cotangents[0];
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      if (argnum == 0) {
        gradients.push_back(transform(cotangent, signs_of(primals), transposed, stream()));
        continue;
      }
      // The signs multiply x on the way in, or the unsigned result on the way out.
      mx::array moved = settings_.inverse
                            ? transform(x, std::nullopt, settings_, stream())
                            : transform(cotangent, std::nullopt, transposed, stream());
      mx::array sums = sum_like(aligned(primals[1], x.ndim()), moved,
                                settings_.inverse ? cotangent : x, {}, stream());
      gradients.push_back(mx::squeeze(sums, spare_axes(primals[1], x.ndim()), stream()));
    }
    return gradients;
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    mx::array x = batch_first(inputs[0], axes[0], stream());
    std::optional<mx::array> signs = signs_of(inputs);
    if (signs && (axes[1] >= 0 || signs->ndim() > 1))
      signs = batch_first(*signs, axes[1], stream());
    if (axes[0] < 0 && signs) x = broadcast_like(x, aligned(*signs, x.ndim()), stream());
    return {transform(x, signs, settings_, stream())};
  }

  void describe(std::string& key) const override {
    append(key, settings_.axis, settings_.length, settings_.blocked, settings_.scale,
           settings_.inverse);
  }

  std::optional<mx::Strides> output_strides(const Views& inputs, int) const override {
    return dense_strides(inputs[0].shape, memory_order(inputs[0]));
  }

  bool works_in_place(const std::vector<mx::array>&, int index) const override {
    return index == 0;
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(settings_, inputs, limits);
  }

  CpuTask cpu_task() const override { return std::bind_front(run_on_cpu, settings_); }

 private:
  static std::optional<mx::array> signs_of(const std::vector<mx::array>& inputs) {
    return inputs.size() > 1 ? std::optional(inputs[1]) : std::nullopt;
  }

  // The axes of x that the signs lack.
  std::vector<int> spare_axes(const mx::array& signs, int ndim) const {
    std::vector<int> axes;
    for (int d = signs.ndim() - 1; d < ndim; d++) {
      if (d != settings_.axis + ndim) axes.push_back(d);
    }
    return axes;
  }

  mx::array aligned(const mx::array& signs, int ndim) {
    return mx::expand_dims(signs, spare_axes(signs, ndim), stream());
  }

  Settings settings_;
};

}  // namespace

mx::array transform(const mx::array& a, const std::optional<mx::array>& signs,
                    const Settings& settings, mx::Stream stream) {
  std::vector<mx::array> inputs = {a};
  if (signs) inputs.push_back(*signs);
  return Op::apply(std::make_shared<Hadamard>(stream, settings), std::move(inputs),
                   dtype_of(result_element(Element(a.dtype().val()))));
}

}  // namespace mk::hadamard
