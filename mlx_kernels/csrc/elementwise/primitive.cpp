#include "csrc/elementwise/primitive.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/elementwise/cpu_kernel.h"
#include "csrc/elementwise/plan.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/cpu/parallel_for.h"
#include "csrc/runtime/dims.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::elementwise {

namespace {

void run_on_cpu(const Settings& settings, const Views& views, const void* const* inputs,
                void* const* outputs) {
  Dims dims = collapsed_dims(views);
  CpuJob job = {settings.op,      settings.parameters,  inputs, outputs[0], dims.data(),
                int(dims.size()), part_of(settings.out)};
  for (size_t i = 0; i < views.size(); i++) job.elements[i] = part_of(views[i].element);
  int parts = part_count(settings.out);
  parallel_for(size_of(dims) / parts, parts,
               [&, kernel = selected_elementwise_kernel()](int64_t begin, int64_t end) {
                 kernel(job, parts * begin, parts * end);
               });
}

class Elementwise : public Op {
 public:
  Elementwise(mx::Stream stream, const Settings& settings, Derivatives derivatives)
      : Op(stream), settings_(settings), derivatives_(derivatives) {}

  const char* name() const override { return "MkElementwise"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    mx::Shape shape;
    for (const mx::array& input : inputs) shape = mx::broadcast_shapes(shape, input.shape());
    return {shape};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    if (derivatives_.formula) return jvp_of(formula(), primals, tangents, argnums);
    return {sum_of_terms(primals, tangents, argnums, [&](int argnum, const mx::array& tangent) {
      mx::array term = derivatives_.slope_times(call_with(primals), argnum, tangent);
      // A term has the output's shape only if it has all the inputs' axes.
      for (const mx::array& primal : primals) term = broadcast_like(term, primal, stream());
      return term;
    })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>& outputs) override {
    if (derivatives_.formula) return vjp_of(formula(), primals, cotangents, argnums);
    Call call = call_with(primals);
    std::vector<mx::array> gradients;
    for (int argnum : argnums) {
      // Terms that will be summed are not rounded first.
      const mx::array& input = primals[argnum];
      bool is_final = input.shape() == outputs[0].shape() && input.dtype() == outputs[0].dtype();
      call.dtype = mx::promote_types(outputs[0].dtype(), is_final ? input.dtype() : mx::float32);
      mx::array full = derivatives_.slope_times(call, argnum, cotangents[0]);
      gradients.push_back(sum_parts_like(input, full, stream()));
    }
    return gradients;
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    return {map(settings_.op, call_with(batch_first_in_one_rank(inputs, axes, stream())),
                derivatives_)};
  }

  void describe(std::string& key) const override {
    append(key, settings_.op, settings_.out, settings_.parameters);
  }

  std::optional<mx::Strides> output_strides(const Views& inputs, int) const override {
    return result_strides(inputs);
  }

  bool works_in_place(const std::vector<mx::array>&, int) const override { return true; }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(settings_, inputs, limits);
  }

  CpuTask cpu_task() const override { return std::bind_front(run_on_cpu, settings_); }

 private:
  Call call_with(std::vector<mx::array> inputs) {
    return {std::move(inputs), settings_.parameters, dtype_of(settings_.out), stream()};
  }

  Formula formula() {
    return [this](const std::vector<mx::array>& inputs) {
      return std::vector{derivatives_.formula(call_with(inputs))};
    };
  }

  Settings settings_;
  Derivatives derivatives_;
};

}  // namespace

mx::array map(Operator op, const Call& call, Derivatives derivatives) {
  std::vector<mx::array> inputs = call.x;
  if (call.dtype == mx::complex64) inputs[0] = mx::astype(inputs[0], call.dtype, call.stream);
  for (mx::array& input : inputs) {
    if (input.dtype() == mx::bool_) input = as_constant(input, call.stream);
  }
  Settings settings = {op, Element(call.dtype.val()), call.parameters};
  return Op::apply(std::make_shared<Elementwise>(call.stream, settings, derivatives),
                   std::move(inputs), call.dtype);
}

}  // namespace mk::elementwise
