// Rotary position embedding's place in the graph: shapes, derivatives and vmap.
#include "csrc/elementwise/rope.h"

#include <cmath>
#include <numbers>

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/elementwise/rope_problem.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::rope {

namespace {

class Rope : public Op {
 public:
  Rope(mx::Stream stream, const Settings& settings) : Op(stream), settings_(settings) {}

  static mx::array of(std::vector<mx::array> inputs, const Settings& settings, mx::Stream stream) {
    mx::Dtype dtype = inputs[role_x].dtype();
    return apply(std::make_shared<Rope>(stream, settings), std::move(inputs), dtype);
  }

  const char* name() const override { return "MkRope"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    auto shape_of = [&](Role role) {
      return mx::Shape(inputs[role].shape().begin() + settings_.leading,
                       inputs[role].shape().end());
    };
    mx::Shape x = shape_of(role_x), offset = shape_of(role_offset);
    if (x.size() < 3)
      refuse("rope", "a must have the axes (batch, ..., length, features), got shape ", x, ".");
    if (2 * settings_.pairs > x.back())
      refuse("rope", "dims must be at most the ", x.back(), " features of a, got ",
             2 * settings_.pairs, ".");
    if (offset.size() > 1 || (offset.size() == 1 && offset[0] != 1 && offset[0] != x[0]))
      refuse("rope", "offset has shape ", offset, ", but must be a scalar or have shape (", x[0],
             ").");
    if (settings_.has_freqs && shape_of(role_freqs) != mx::Shape{settings_.pairs})
      refuse("rope", "freqs has shape ", shape_of(role_freqs), ", but must have shape (",
             settings_.pairs, ").");
    for (const mx::array& input : inputs) {
      for (int d = 0; d < settings_.leading; d++) {
        if (input.shape(d) != 1 && input.shape(d) != inputs[role_x].shape(d))
          refuse("rope", "The mapped axes must have one size.");
      }
    }
    return {inputs[role_x].shape()};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    return {turned(primals, tangents[0], argnums, 1)};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    return {
        turned(primals, broadcast_within(cotangents[0], primals[role_x], stream()), argnums, -1)};
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    Settings settings = settings_;
    settings.leading++;
    return {of(all_batch_first(inputs, axes, stream()), settings, stream())};
  }

  void describe(std::string& key) const override {
    const Settings& s = settings_;
    append(key, s.pairs, s.traditional, s.has_freqs, s.rate, s.direction, s.leading);
  }

  std::optional<mx::Strides> output_strides(const Views& inputs, int) const override {
    return result_strides(inputs[role_x]);
  }

  bool works_in_place(const std::vector<mx::array>&, int index) const override {
    return index == role_x;
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(settings_, inputs, limits);
  }

  CpuTask cpu_task() const override { return std::bind_front(run_on_cpu, settings_); }

 private:
  mx::array turned(std::vector<mx::array> inputs, const mx::array& change,
                   const std::vector<int>& argnums, int direction) {
    if (argnums.back() != role_x)
      refuse("rope", "There is no derivative by freqs. Pass mx.stop_gradient(freqs).");
    inputs[role_x] = mx::astype(change, inputs[role_x].dtype(), stream());
    Settings settings = settings_;
    settings.direction *= direction;
    return of(std::move(inputs), settings, stream());
  }

  Settings settings_;
};

mx::array rates_for(const Settings& settings, double base, mx::Device device) {
  // Never destroyed: MLX's allocator may go first.
  static auto* tables = new Cache<mx::array>(64);
  std::string key;
  append(key, settings.pairs, settings.rate, base, device.type, device.index);
  return *tables->get(key, [&] {
    std::vector<float> parts(2 * settings.pairs);
    for (int i = 0; i < settings.pairs; i++) {
      double rate = settings.rate * std::pow(base, -double(i) / settings.pairs);
      parts[i] = rate, parts[settings.pairs + i] = rate - parts[i];
    }
    return mx::array(parts.begin(), mx::Shape{int(parts.size())});
  });
}

}  // namespace

mx::array rope(const mx::array& x, int dims, bool traditional, std::optional<double> base,
               double scale, const mx::array& offset, const std::optional<mx::array>& freqs,
               mx::Stream stream) {
  Settings settings = {dims / 2, traditional, freqs.has_value(), scale / (2 * std::numbers::pi)};
  // The table's size must be one that the shapes allow.
  bool fits = x.ndim() > 0 && dims <= x.shape(-1);
  return Rope::of({x, as_constant(offset, stream),
                   freqs  ? *freqs
                   : fits ? rates_for(settings, *base, stream.device)
                          : x},
                  settings, stream);
}

}  // namespace mk::rope
