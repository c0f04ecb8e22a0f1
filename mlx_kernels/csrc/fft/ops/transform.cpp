// A Fourier transform's place in the graph: shapes, derivatives and vmap.
#include "csrc/fft/ops/transform.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/fft/cpu/transform.h"
#include "csrc/fft/gpu/plan.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::fft {

namespace {

int result_length(const TransformSettings& s, const mx::Shape* like) {
  return like ? like->end()[s.axis] : s.direction.inverse ? s.direction.n : s.direction.bins();
}

Job job_of(const TransformSettings& s, Element out, const Views& inputs) {
  const View& in = inputs[0];
  mx::Shape shape = in.shape;
  int axis = shape.size() + s.axis;
  shape[axis] = result_length(s, inputs.size() > 1 ? &inputs[1].shape : nullptr);
  mx::Strides strides = row_major_strides(shape);
  Job job = s.direction.job(end_of(in, s.axis), end_of(out, shape[axis], strides[axis]));
  for (int d = shape.size() - 1; d >= 0; d--) {
    if (d != axis) add_batch(job, {shape[d], in.strides[d], strides[d]});
  }
  finish_batch(job);
  return job;
}

class Transform : public Op {
 public:
  Transform(mx::Stream stream, const TransformSettings& settings, mx::Dtype dtype)
      : Op(stream), settings_(settings), out_(Element(dtype.val())) {}

  const char* name() const override { return "MkFft"; }

  // Runs at the call, and again when a shapeless compiled function meets new shapes.
  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    for (size_t i = 0; i < inputs.size(); i++) {
      int fixed =
          settings_.direction.inverse == (i == 0) ? settings_.fixed_bins : settings_.fixed_samples;
      if (fixed != 0 && inputs[i].shape(settings_.axis) != fixed) {
        refuse("fft", "This function was compiled for length ", fixed, " but got ",
               inputs[i].shape(settings_.axis), ". Compile it without shapeless=True, or give n.");
      }
    }
    mx::Shape shape = inputs[0].shape();
    shape.end()[settings_.axis] =
        result_length(settings_, inputs.size() > 1 ? &inputs[1].shape() : nullptr);
    return {shape};
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    return {
        multilinear_jvp(primals, tangents, argnums, [&](auto inputs) { return again(inputs); })};
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents, const std::vector<int>&,
                             const std::vector<mx::array>&) override {
    TransformSettings adjoint = settings_;
    adjoint.direction = adjoint.direction.adjoint();
    mx::array cotangent = mx::astype(cotangents[0], dtype_of(out_), stream());
    return {transform(cotangent, adjoint, primals[0], stream())};
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    return {again(all_batch_first(inputs, axes, stream()))};
  }

  void describe(std::string& key) const override {
    settings_.direction.describe(key);
    append(key, settings_.axis, settings_.fixed_samples, settings_.fixed_bins, out_);
  }

  bool works_in_place(const std::vector<mx::array>& inputs, int index) const override {
    return index == 0 && !settings_.direction.real &&
           inputs[0].shape(settings_.axis) == settings_.direction.n;
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    Plan plan;
    Bindings arrays = {binding_of(Source::input, 0, Access::read, inputs[0].element),
                       binding_of(Source::output, 0, Access::update, out_)};
    GpuTransform(plan, job_of(settings_, out_, inputs), arrays, limits).add();
    create_on_first_use(plan);
    return plan;
  }

  CpuTask cpu_task() const override {
    return [settings = settings_, out = out_](const Views& views, const void* const* inputs,
                                              void* const* outputs) {
      CpuTransform(job_of(settings, out, views)).run({inputs[0], outputs[0]});
    };
  }

 private:
  mx::array again(const std::vector<mx::array>& inputs) {
    return transform(inputs[0], settings_,
                     inputs.size() > 1 ? std::optional(inputs[1]) : std::nullopt, stream());
  }

  TransformSettings settings_;
  Element out_;
};

}  // namespace

mx::array transform(const mx::array& a, const TransformSettings& settings,
                    const std::optional<mx::array>& like, mx::Stream stream) {
  const Direction& direction = settings.direction;
  mx::Dtype dtype = like                                                        ? like->dtype()
                    : direction.cosine || (direction.real && direction.inverse) ? mx::float32
                                                                                : mx::complex64;
  std::vector<mx::array> inputs = {a};
  if (like) inputs.push_back(mx::stop_gradient(*like, stream));
  return Op::apply(std::make_shared<Transform>(stream, settings, dtype), std::move(inputs), dtype);
}

}  // namespace mk::fft
