// The reductions' place in the graph: shapes, derivatives and vmap.
#include "csrc/reduce/primitive.h"

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/reduce/cpu.h"
#include "csrc/reduce/derivatives.h"
#include "csrc/reduce/norm.h"
#include "csrc/reduce/plan.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "mlx/ops.h"

namespace mk::reduce {

namespace {

class Reduce : public Op {
 public:
  Reduce(mx::Stream stream, const char* op_name, const Settings& settings)
      : Op(stream), op_name_(op_name), settings_(settings) {}

  const char* name() const override { return "MkReduce"; }

  // Runs at the call, and again when a shapeless compiled function meets new shapes.
  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    const mx::array& x = inputs[0];
    if (settings_.has_where(inputs.size())) check_broadcasts("where", inputs[1], x.shape());
    if (is_weighted(settings_.epilogue)) {
      mx::Shape most = x.shape();
      if (weighs_rows(settings_.epilogue)) {
        for (int axis : reduced_axes(settings_, x.ndim())) most[axis] = 1;
      }
      check_broadcasts(normalizes(settings_.epilogue) ? "weight" : "The cotangent", inputs.back(),
                       most);
      if (has_second(settings_.epilogue)) check_broadcasts("An operand", inputs[1], most);
    }
    mx::Shape shape;
    int64_t length = 1;
    for (int ndim = x.ndim(), d = 0; d < ndim; d++) {
      bool reduced = settings_.reduces(d, ndim);
      if (reduced) length *= x.shape(d);
      if (!reduced || settings_.walks_again()) {
        shape.push_back(x.shape(d));
      } else if (settings_.keepdims) {
        shape.push_back(1);
      }
    }
    bool finds_index = settings_.wants(op_argmin) || settings_.wants(op_argmax);
    if (length == 0 && inputs.size() == 1 &&
        (finds_index || settings_.wants(op_min) || settings_.wants(op_max))) {
      refuse(op_name_.c_str(), "There is no extreme of nothing: shape ", x.shape(),
             " is empty along a reduced axis. With where= the result is the identity.");
    }
    if (finds_index && length > UINT32_MAX) {
      refuse(op_name_.c_str(), "An index among ", length,
             " values does not fit uint32. Reduce one axis at a time.");
    }
    return std::vector(std::popcount(settings_.ops), shape);
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>& argnums) override {
    if (is_weighted(settings_.epilogue)) return jvp_of(unfused(), primals, tangents, argnums);
    Derivatives derivatives(primals, settings_, stream());
    std::vector<mx::array> results;
    for (int op = 0; op < operators; op++) {
      if (!settings_.wants(op)) continue;
      mx::array tangent = derivatives.push_forward(is_smooth(op) ? op : op_sum, tangents[0],
                                                   dtype_of(settings_.real_out));
      if (drops_axes())
        tangent = mx::squeeze(tangent, reduced_axes(settings_, tangent.ndim()), stream());
      tangent = mx::astype(tangent, dtype_of(settings_.out(op)), stream());
      results.push_back(is_smooth(op) ? tangent : mx::zeros_like(tangent, stream()));
    }
    return results;
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents,
                             const std::vector<int>& argnums,
                             const std::vector<mx::array>&) override {
    if (normalizes(settings_.epilogue))
      return norm_gradients(primals, cotangents[0], argnums, settings_, stream());
    if (is_weighted(settings_.epilogue)) return vjp_of(unfused(), primals, cotangents, argnums);
    Derivatives derivatives(primals, settings_, stream());
    std::optional<mx::array> total;
    for (int op = 0, output = 0; op < operators; op++) {
      if (!settings_.wants(op)) continue;
      mx::array cotangent = cotangents[output++];
      if (!is_smooth(op)) continue;
      if (drops_axes())
        cotangent =
            mx::expand_dims(cotangent, reduced_axes(settings_, primals[0].ndim()), stream());
      mx::array gradient = derivatives.pull_back(op, cotangent);
      total = total ? mx::add(*total, gradient, stream()) : gradient;
    }
    return {total ? mx::astype(*total, primals[0].dtype(), stream())
                  : mx::zeros_like(primals[0], stream())};
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    mx::array x = batch_first(inputs[0], axes[0], stream());
    auto beside = [&](bool given, size_t i) -> std::optional<mx::array> {
      if (!given) return std::nullopt;
      mx::array input = with_rank(batch_first(inputs[i], axes[i], stream()), x.ndim(), 1, stream());
      if (axes[0] < 0) x = broadcast_like(x, input, stream());
      return input;
    };
    auto where = beside(inputs.size() - is_weighted(settings_.epilogue) > 1, 1);
    auto weights = beside(is_weighted(settings_.epilogue), inputs.size() - 1);
    return reduce(op_name_.c_str(), x, where, settings_, stream(), weights);
  }

  void describe(std::string& key) const override {
    const Settings& s = settings_;
    append(key, s.axes, s.ops, s.epilogue, s.keepdims, s.ddof, s.sum_out, s.ordered_out,
           s.real_out);
  }

  std::optional<mx::Strides> output_strides(const Views& inputs, int) const override {
    mx::Strides strides;
    mx::Strides all = result_strides(settings_, inputs[0]);
    for (int ndim = all.size(), d = 0; d < ndim; d++) {
      if (!drops_axes() || !settings_.reduces(d, ndim)) strides.push_back(all[d]);
    }
    return strides;
  }

  // The second walk writes each result where it has just read the value and its weight.
  bool works_in_place(const std::vector<mx::array>& inputs, int index) const override {
    bool is_weights = index + 1 == int(inputs.size()) && weighs_values(settings_.epilogue);
    return settings_.walks_again() && (index == 0 || is_weights);
  }

  // These operators give a lone value back.
  const mx::array* ready_result(const std::vector<mx::array>& inputs,
                                const mx::array& out) const override {
    const mx::array& x = inputs[0];
    int op = std::countr_zero(settings_.ops);
    bool keeps_value = op <= op_max || op == op_mean || op == op_logsumexp;
    bool is_plain = inputs.size() == 1 && std::has_single_bit(settings_.ops) && !settings_.epilogue;
    return keeps_value && is_plain && x.size() == out.size() && x.size() > 0 &&
                   x.dtype() == out.dtype()
               ? &x
               : nullptr;
  }

  Plan gpu_plan(const Views& inputs, const GpuLimits& limits) const override {
    return plan(settings_.of_parts(), make_problem(settings_, inputs), limits);
  }

  CpuTask cpu_task() const override { return std::bind_front(run_on_cpu, settings_.of_parts()); }

 private:
  static bool is_smooth(int op) { return op < op_all || op > op_argmax; }
  bool drops_axes() const {
    return !settings_.keepdims && !settings_.walks_again() && settings_.axes != 0;
  }

  Formula unfused() {
    return [this](const std::vector<mx::array>& inputs) {
      if (settings_.epilogue >= rms_norm)
        return std::vector{unfused_norm(inputs, settings_, stream())};
      return std::vector{Derivatives(inputs, settings_, stream()).unfused(inputs.back())};
    };
  }

  void check_broadcasts(const char* what, const mx::array& array, const mx::Shape& shape) const {
    bool fits = array.ndim() <= shape.size();
    for (int d = 1; fits && d <= int(array.ndim()); d++)
      fits = array.shape(-d) == 1 || array.shape(-d) == shape.end()[-d];
    if (!fits)
      refuse(op_name_.c_str(), what, " has shape ", array.shape(), ", but must broadcast to ",
             shape, ".");
  }

  std::string op_name_;
  Settings settings_;
};

}  // namespace

std::vector<mx::array> reduce(const char* name, const mx::array& a,
                              const std::optional<mx::array>& where, const Settings& settings,
                              mx::Stream stream, const std::optional<mx::array>& weights) {
  std::vector<mx::array> inputs = {a};
  if (where) inputs.push_back(has_second(settings.epilogue) ? *where : as_constant(*where, stream));
  if (weights) inputs.push_back(*weights);
  std::vector<mx::Dtype> dtypes;
  for (int op = 0; op < operators; op++) {
    if (settings.wants(op)) dtypes.push_back(dtype_of(settings.out(op)));
  }
  return Op::apply(std::make_shared<Reduce>(stream, name, settings), std::move(inputs), dtypes);
}

}  // namespace mk::reduce
