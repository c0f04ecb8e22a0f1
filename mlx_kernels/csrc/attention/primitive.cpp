// Attention's place in the graph: shapes, derivatives and vmap.
#include "csrc/attention/primitive.h"

#include "csrc/attention/cpu.h"
#include "csrc/attention/dense_form.h"
#include "csrc/attention/plan.h"
#include "csrc/attention/unfused.h"
#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/elementwise/ops.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::attention {

namespace {

class Attention : public Op {
 public:
  Attention(mx::Stream stream, const Settings& settings) : Op(stream), settings_(settings) {}

  const char* name() const override { return "MkAttention"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    return checked_shapes(settings_, inputs);
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    std::vector<mx::array> real;
    for (size_t i = 0; i < argnums.size(); i++)
      real.push_back(mx::astype(tangents[i], primals[argnums[i]].dtype(), stream()));
    return jvp_of(formula(), primals, real, argnums);
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>& outputs) override {
    if (settings_.is_backward() || !settings_.is_dense())
      return vjp_of(formula(), primals, cotangents, argnums);
    Arguments backward = with_cotangents(arguments_of(primals), cotangents, outputs);
    std::vector<mx::array> fused, gradients;
    for (int argnum : argnums) {
      auto role = Role(std::ranges::find(settings_.inputs, argnum) - settings_.inputs.begin());
      if (role > role_v) {
        gradients.push_back(gradient_of_addend(role, backward));
        continue;
      }
      if (fused.empty()) fused = attend(without_sinks(backward), stream());
      gradients.push_back(settings_.leading
                              ? sum_like(primals[argnum], fused[role], std::nullopt, {}, stream())
                              : fused[role]);
    }
    return gradients;
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    std::vector<mx::array> moved;
    for (size_t i = 0; i < inputs.size(); i++)
      moved.push_back(batch_first(inputs[i], axes[i], stream()));
    Arguments arguments = arguments_of(moved);
    arguments.settings.leading++;
    return attend(std::move(arguments), stream());
  }

  void describe(std::string& key) const override {
    append(key, settings_.scale, settings_.softcap, settings_.window, settings_.block,
           settings_.leading, settings_.causal, settings_.with_lse, settings_.inputs,
           settings_.key_format, settings_.value_format);
  }

  std::optional<mx::Strides> output_strides(const Views& inputs, int output) const override {
    if (output > 0 && !settings_.is_backward()) return std::nullopt;
    std::vector<mx::Shape> shapes;
    for (const View& input : inputs) shapes.push_back(input.shape);
    mx::Shape shape = batch_of(settings_, shapes);
    shape.insert(shape.end(), shapes[output].end() - 3, shapes[output].end());
    if (!settings_.is_backward()) shape.back() = settings_.value_size(shapes[role_v].back());
    return by_query_then_head(shape);
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(make_problem(settings_, inputs), limits);
  }

  CpuTask cpu_task() const override {
    return [settings = settings_](const Views& views, const void* const* inputs,
                                  void* const* outputs) {
      run_on_cpu(make_problem(settings, views), inputs, outputs);
    };
  }

 private:
  static Arguments arguments_of(const Settings& settings, const std::vector<mx::array>& inputs) {
    Arguments arguments{{}, settings};
    for (int role = 0; role < roles; role++) {
      if (settings.has(Role(role))) arguments.arrays[role] = inputs[settings.inputs[role]];
    }
    return arguments;
  }
  Arguments arguments_of(const std::vector<mx::array>& inputs) const {
    return arguments_of(settings_, inputs);
  }

  Formula formula() {
    return [settings = settings_, s = stream()](const std::vector<mx::array>& inputs) {
      if (!settings.is_dense()) return attend(dense_form(arguments_of(settings, inputs), s), s);
      std::vector<mx::array> results = unfused(arguments_of(settings, inputs), s);
      for (size_t i = 0; i < results.size(); i++) {
        // Under vmap, each has the items of all inputs.
        for (size_t j = 0; settings.leading && j < results.size(); j++) {
          for (int d = 0; d < settings.leading; d++) {
            mx::array items = line_like(results[j], d - int(results[j].ndim()), s);
            results[i] = broadcast_like(
                results[i], with_rank(items, results[i].ndim(), settings.leading, s), s);
          }
        }
        if (i == 0 || settings.is_backward())
          results[i] = mx::astype(results[i], inputs[role_q].dtype(), s);
      }
      if (!settings.is_backward() && !settings.with_lse) results.pop_back();
      return results;
    };
  }

  Arguments with_cotangents(Arguments arguments, const std::vector<mx::array>& cotangents,
                            std::vector<mx::array> outputs) {
    mx::Stream s = stream();
    arguments.settings.with_lse = true;
    if (outputs.size() < 2) outputs = attend(arguments, s);
    arguments.settings.with_lse = false;
    mx::array cotangent =
        broadcast_within(mx::astype(cotangents[0], outputs[0].dtype(), s), outputs[0], s);
    mx::array delta = mx::squeeze(
        sum_like(mx::expand_dims(outputs[1], -1, s), outputs[0], cotangent, {}, s), -1, s);
    if (cotangents.size() > 1) delta = elementwise::subtract(delta, cotangents[1], mx::float32, s);
    arguments.arrays[role_cotangent] = cotangent;
    arguments.arrays[role_lse] = outputs[1];
    arguments.arrays[role_delta] = delta;
    return arguments;
  }

  static Arguments without_sinks(Arguments arguments) {
    arguments.arrays[role_sinks].reset();
    return arguments;
  }

  // Of the mask or the sinks. A sink is the score of a key whose value is 0.
  mx::array gradient_of_addend(Role role, const Arguments& backward) {
    mx::Stream s = stream();
    mx::array addend = with_all_axes(backward, role, s);
    auto terms = [&] {
      if (role == role_mask) return gradient_of_scores(backward, s);
      mx::array lse = with_all_axes(backward, role_lse, s);
      mx::array share = mx::exp(elementwise::subtract(addend, lse, mx::float32, s), s);
      return elementwise::scale_difference(mx::array(0.0f), with_all_axes(backward, role_delta, s),
                                           share, mx::float32, s);
    };
    return mx::squeeze(sum_like(addend, terms(), std::nullopt, {}, s), absent_axes(backward, role),
                       s);
  }

  Settings settings_;
};

}  // namespace

std::vector<mx::array> attend(Arguments arguments, mx::Stream stream) {
  std::vector<mx::array> inputs;
  Settings& settings = arguments.settings;
  for (int role = 0; role < roles; role++) {
    const auto& array = arguments.arrays[role];
    settings.inputs[role] = array ? inputs.size() : -1;
    if (array)
      inputs.push_back(mx::issubdtype(array->dtype(), mx::floating) ? *array
                                                                    : as_constant(*array, stream));
  }
  std::vector<mx::Dtype> dtypes(settings.is_backward() ? 3 : 1, inputs[role_q].dtype());
  if (settings.with_lse) dtypes.push_back(mx::float32);
  return Op::apply(std::make_shared<Attention>(stream, settings), std::move(inputs), dtypes);
}

}  // namespace mk::attention
