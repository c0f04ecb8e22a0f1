// A convolution's place in the graph: shapes, derivatives and vmap.
//
// With y = a * b, the number Re <y, c> is linear in each of a, b and c. The convolution is its
// gradient by c, and the convolution's gradients are those by a and b. One primitive gives all
// three.
#include "csrc/fft/ops/fftconvolve.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/broadcast/sum_to.h"
#include "csrc/fft/cpu/convolution.h"
#include "csrc/fft/gpu/convolution.h"
#include "csrc/fft/planning/direction.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::fft {

namespace {

constexpr int max_length = 1 << 28;

enum Role { role_a, role_b, role_c };

// The inputs of the gradient by each role. The third, if any, only lends its length.
constexpr Role input_roles[3][3] = {
    {role_c, role_b, role_a}, {role_c, role_a, role_b}, {role_a, role_b}};

struct Settings {
  Role role;
  Mode mode;
  int axis;
  Element out;
};

Convolution problem_of(const Settings& s, const std::vector<mx::Shape>& shapes) {
  int lengths[3] = {};
  for (size_t i = 0; i < shapes.size(); i++)
    lengths[input_roles[s.role][i]] = shapes[i].end()[s.axis];
  int a = lengths[role_a], b = lengths[role_b];
  if (std::min(a, b) < 1 || std::max(a, b) > max_length)
    refuse("fftconvolve", "Lengths must be from 1 to 2^28 = ", max_length, ", got ", a, " and ", b,
           ".");
  lengths[role_c] = s.mode == Mode::full    ? a + b - 1
                    : s.mode == Mode::valid ? std::abs(a - b) + 1
                                            : a;
  int offset = s.mode == Mode::same ? (b - 1) / 2 : s.mode == Mode::valid ? std::min(a, b) - 1 : 0;
  if (s.role != role_c) offset = (s.role == role_a ? b : a) - 1 - offset;

  mx::Shape shape(std::max(shapes[0].size(), shapes[1].size()), 1);
  for (int i = 0; i < 2; i++) {
    for (int back = 1; back <= int(shapes[i].size()); back++) {
      int &ours = shape.end()[-back], theirs = shapes[i].end()[-back];
      if (back != -s.axis && ours != 1 && theirs != 1 && ours != theirs)
        refuse("fftconvolve", "Shapes ", shapes[0], " and ", shapes[1],
               " must broadcast, but for the convolved axis.");
      if (ours == 1) ours = theirs;
    }
  }
  shape.end()[s.axis] = lengths[s.role];
  return {s.axis, offset, s.role != role_c, shape, s.out};
}

Convolution problem_of(const Settings& settings, const Views& views) {
  std::vector<mx::Shape> shapes;
  for (const View& view : views) shapes.push_back(view.shape);
  return problem_of(settings, shapes);
}

class Convolve : public Op {
 public:
  Convolve(mx::Stream stream, const Settings& settings) : Op(stream), settings_(settings) {}

  static mx::array of(std::vector<mx::array> inputs, Settings settings, mx::Stream stream) {
    bool complex = inputs[0].dtype() == mx::complex64 || inputs[1].dtype() == mx::complex64;
    settings.out = complex ? Element::c64 : Element::f32;
    if (inputs.size() > 2) inputs[2] = mx::stop_gradient(inputs[2], stream);
    return Op::apply(std::make_shared<Convolve>(stream, settings), std::move(inputs),
                     dtype_of(settings.out));
  }

  const char* name() const override { return "MkConvolve"; }

  // Runs at the call, and again when a shapeless compiled function meets new shapes.
  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    std::vector<mx::Shape> shapes;
    for (const mx::array& input : inputs) shapes.push_back(input.shape());
    return {problem_of(settings_, shapes).shape};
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
    std::vector<mx::array> by_role(3, mx::astype(cotangents[0], dtype_of(settings_.out), stream())),
        gradients;
    for (int i = 0; i < 2; i++) by_role[input_roles[settings_.role][i]] = primals[i];
    for (int argnum : argnums) {
      Settings settings = settings_;
      settings.role = input_roles[settings_.role][argnum];
      std::vector<mx::array> inputs;
      for (int i = 0; i < (settings.role == role_c ? 2 : 3); i++)
        inputs.push_back(by_role[input_roles[settings.role][i]]);
      gradients.push_back(
          sum_parts_like(primals[argnum], of(inputs, settings, stream()), stream()));
    }
    return gradients;
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    std::vector<mx::array> moved = all_batch_first(inputs, axes, stream());
    // A signal is not repeated for each filter.
    if (axes[1] >= 0) moved[0] = batch_first(inputs[0], axes[0], stream());
    int rank = std::max(moved[0].ndim(), moved[1].ndim());
    for (int i = 0; i < 2; i++) moved[i] = with_rank(moved[i], rank, 1, stream());
    return {of(moved, settings_, stream())};
  }

  void describe(std::string& key) const override {
    append(key, settings_.role, settings_.mode, settings_.axis, settings_.out);
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan_convolution(problem_of(settings_, inputs), inputs, limits);
  }

  CpuTask cpu_task() const override {
    return [settings = settings_](const Views& views, const void* const* inputs,
                                  void* const* outputs) {
      run_convolution(problem_of(settings, views), views, inputs, outputs[0]);
    };
  }

 private:
  Settings settings_;
};

}  // namespace

mx::array convolve(const mx::array& a, const mx::array& b, Mode mode, int axis, mx::Stream stream) {
  return Convolve::of({a, b}, {role_c, mode, axis}, stream);
}

}  // namespace mk::fft
