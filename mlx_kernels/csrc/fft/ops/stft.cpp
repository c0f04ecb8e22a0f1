// The short-time transforms' place in the graph.
#include "csrc/fft/ops/stft.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/fft/cpu/synthesis.h"
#include "csrc/fft/cpu/transform.h"
#include "csrc/fft/gpu/plan.h"
#include "csrc/fft/gpu/synthesis.h"
#include "csrc/fft/ops/stft_derivatives.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::fft {

namespace {

class ShortTime : public Op {
 public:
  ShortTime(mx::Stream stream, const Framing& framing, const StftArguments& arguments,
            mx::Dtype dtype)
      : Op(stream),
        framing_(framing),
        places_(arguments.with(std::vector{0, 1, 2, 3})),
        out_(Element(dtype.val())) {}

  const char* name() const override { return "MkStft"; }

  // Runs at the call, and again when a shapeless compiled function meets new shapes.
  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    std::vector<mx::Shape> shapes;
    for (const mx::array& input : inputs) shapes.push_back(input.shape());
    return {result_shape(framing_, places_.with(shapes))};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    StftDerivatives derivatives(places_.with(primals), framing_, stream());
    return {sum_of_terms(primals, tangents, argnums, [&](int argnum, const mx::array& tangent) {
      return derivatives.push_forward(operand(argnum), tangent);
    })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    StftDerivatives derivatives(places_.with(primals), framing_, stream());
    std::vector<Operand> wanted;
    for (int argnum : argnums) wanted.push_back(operand(argnum));
    return derivatives.pull_back(wanted, mx::astype(cotangents[0], dtype_of(out_), stream()));
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    StftArguments given = places_.with(inputs),
                  moved = places_.with(all_batch_first(inputs, axes, stream()));
    FramingArguments<int> mapped = places_.with(axes);
    if (mapped.window.value_or(-1) < 0 && mapped.bank.value_or(-1) < 0)
      return {short_time({moved.data, given.window, given.bank, moved.like}, framing_, stream())};
    // The kernels take one window and one filterbank, so each of several is a call.
    std::vector<mx::array> results, all = moved.listed();
    for (int index = 0; index < moved.data.shape(0); index++) {
      std::vector<mx::array> slices;
      for (size_t i = 0; i < inputs.size(); i++)
        slices.push_back(axes[i] < 0 ? inputs[i] : slice_of(all[i], index));
      results.push_back(short_time(places_.with(slices), framing_, stream()));
    }
    return {mx::stack(results, stream())};
  }

  void describe(std::string& key) const override {
    const Framing& f = framing_;
    f.direction.describe(key);
    append(key, f.hop, f.pad, f.padding, f.window_start, f.window_count, f.power, f.floor,
           f.all_bins, f.normalizes, f.length, f.fixed_bins, out_, places_.window.has_value(),
           places_.bank.has_value());
  }

  std::optional<mx::Strides> output_strides(const Views& inputs, int) const override {
    return result_strides(framing_, places_.with(inputs));
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    if (framing_.direction.inverse)
      return plan_synthesis(synthesis_of(framing_, places_.with(inputs), out_), limits);
    auto input = [&](int index) {
      return binding_of(Source::input, index, Access::read, inputs[index].element);
    };
    Bindings arrays = {input(0),
                       binding_of(Source::output, 0, Access::update, out_),
                       {},
                       input(places_.window.value_or(0)),
                       input(places_.bank.value_or(0))};
    Plan plan;
    GpuTransform(plan, analysis_job(framing_, places_.with(inputs), out_), arrays, limits).add();
    create_on_first_use(plan);
    return plan;
  }

  CpuTask cpu_task() const override {
    return [framing = framing_, places = places_, out = out_](
               const Views& views, const void* const* inputs, void* const* outputs) {
      if (framing.direction.inverse)
        return run_synthesis(synthesis_of(framing, places.with(views), out), inputs, outputs[0]);
      auto floats = [&](std::optional<int> place) {
        return place ? static_cast<const float*>(inputs[*place]) : nullptr;
      };
      CpuTransform(analysis_job(framing, places.with(views), out))
          .run({inputs[0], outputs[0], nullptr, floats(places.window), floats(places.bank)});
    };
  }

 private:
  // Shapeless compile refuses a slice, where it would silently keep the traced sizes of a gather.
  mx::array slice_of(mx::array array, int index) {
    // A slice of everything would be traced away.
    if (array.shape(0) == 1) array = mx::concatenate({array, array}, 0, stream());
    mx::Shape start(array.ndim(), 0), stop = array.shape();
    start[0] = index, stop[0] = index + 1;
    return mx::squeeze(mx::slice(array, start, stop, stream()), 0, stream());
  }

  Operand operand(int argnum) const {
    return argnum == 0 ? Operand::data : argnum == places_.window ? Operand::window : Operand::bank;
  }

  Framing framing_;
  FramingArguments<int> places_;  // among the inputs
  Element out_;
};

}  // namespace

mx::array short_time(const StftArguments& given, const Framing& framing, mx::Stream stream) {
  StftArguments arguments = given;
  if (given.like) arguments.like = mx::stop_gradient(*given.like, stream);
  mx::Dtype dtype = given.like && !framing.all_bins                   ? given.like->dtype()
                    : framing.direction.inverse || framing.power != 0 ? mx::float32
                                                                      : mx::complex64;
  return Op::apply(std::make_shared<ShortTime>(stream, framing, arguments, dtype),
                   arguments.listed(), dtype);
}

}  // namespace mk::fft
