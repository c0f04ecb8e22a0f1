// A selection's place in the graph: shapes, derivatives and vmap.
#include "csrc/select/primitive.h"

#include <cmath>

#include "csrc/broadcast/broadcast_like.h"
#include "csrc/elementwise/ops.h"
#include "csrc/reduce/primitive.h"
#include "csrc/runtime/cache.h"
#include "csrc/runtime/graph/op.h"
#include "csrc/select/cpu.h"
#include "csrc/select/plan.h"
#include "mlx/ops.h"

namespace mk::selection {

namespace {

mx::Dtype working_dtype(const mx::array& a) {
  return a.dtype() == mx::float64 ? mx::float64 : mx::float32;
}

std::vector<mx::Dtype> dtypes_of(const mx::array& a, const Settings& settings) {
  if (settings.kind == kind_top) return {a.dtype(), mx::uint32};
  if (settings.kind != kind_quantile)
    return {settings.kind == kind_argpartition ? mx::uint32 : a.dtype()};
  mx::Dtype real = dtype_of(real_element(Element(a.dtype().val())));
  if (!settings.detailed) return {real};
  return {real, a.dtype(), a.dtype(), working_dtype(a)};
}

// It keeps the row's axes.
mx::array reduce_rows(int op, const mx::array& a, const Settings& settings, mx::Dtype dtype,
                      mx::Stream stream) {
  reduce::Settings reduction{
      settings.row_axes < 64 ? (uint64_t(1) << settings.row_axes) - 1 : ~uint64_t(0), 1u << op};
  reduction.keepdims = true;
  reduction.give(Element(dtype.val()));
  return reduce::reduce(settings.op, a, std::nullopt, reduction, stream)[0];
}

class Select : public Op {
 public:
  Select(mx::Stream stream, const Settings& settings) : Op(stream), settings_(settings) {}

  const char* name() const override { return "MkSelect"; }

  std::vector<mx::Shape> output_shapes(const std::vector<mx::array>& inputs) override {
    const Settings& s = settings_;
    mx::Shape shape = inputs[0].shape(), second = inputs.back().shape();
    auto fits = [](int own, int full) { return own == 1 || own == full; };
    if (!std::ranges::equal(second, shape, fits))
      refuse(s.op, "where does not broadcast to the shape of a.");
    int64_t length = 1;
    for (int back = 1; back <= s.row_axes; back++) length *= shape.end()[-back];
    if (length == 0 || length > INT32_MAX)
      refuse(s.op, "There must be 1 to 2^31 - 1 values to choose from, got ", length, ".");
    if ((s.kind == kind_top || s.kind == kind_keep_count) && (s.count < 1 || s.count > length))
      refuse(s.op, "k must be from 1 to the axis's length, ", length, ", got ", s.count, ".");
    if (!is_descending(s.kind) && (s.count < -length || s.count >= length))
      refuse(s.op, "kth must be from ", -length, " to ", length - 1, ", got ", s.count, ".");
    if (s.kind == kind_quantile) shape.resize(shape.size() - s.row_axes);
    if (s.kind == kind_top) shape.back() = s.count;
    return std::vector(s.detailed ? 4 : s.kind == kind_top ? 2 : 1, shape);
  }

  std::vector<mx::array> jvp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& tangents,
                             const std::vector<int>&) override {
    mx::Stream s = stream();
    const mx::array& a = primals[0];
    mx::array tangent = broadcast_within(mx::astype(tangents[0], a.dtype(), s), a, s);
    if (is_keeping(settings_.kind)) return {where_kept(tangent, select(a, {}, settings_, s)[0])};
    if (settings_.kind == kind_quantile) {
      mx::array shares = shares_of(primals);
      mx::array terms =
          elementwise::multiply(nonzero_at(tangent, shares), shares, working_dtype(a), s);
      mx::Dtype dtype = dtypes_of(a, settings_)[0];
      return {mx::squeeze(reduce_rows(reduce::op_sum, terms, settings_, dtype, s), row_axes(), s)};
    }
    mx::array indices = indices_of(a);
    std::vector<mx::array> results = {mx::take_along_axis(tangent, indices, -1, s)};
    if (settings_.kind == kind_top) results.push_back(broadcast_like(mx::array(0u), indices, s));
    return results;
  }

  std::vector<mx::array> vjp(const std::vector<mx::array>& primals,
                             const std::vector<mx::array>& cotangents, const std::vector<int>&,
                             const std::vector<mx::array>& outputs) override {
    mx::Stream s = stream();
    const mx::array& a = primals[0];
    mx::array cotangent = broadcast_within(cotangents[0], outputs[0], s);
    if (is_keeping(settings_.kind)) return {where_kept(cotangent, outputs[0])};
    if (settings_.kind == kind_quantile) {
      mx::array shares = shares_of(primals);
      return {elementwise::multiply(nonzero_at(mx::expand_dims(cotangent, row_axes(), s), shares),
                                    shares, a.dtype(), s)};
    }
    mx::array indices =
        settings_.kind == kind_top ? mx::stop_gradient(outputs[1], s) : indices_of(a);
    return {mx::put_along_axis(broadcast_like(mx::array(0, a.dtype()), a, s), indices,
                               mx::astype(cotangent, a.dtype(), s), -1, s)};
  }

 protected:
  std::vector<mx::array> batched(const std::vector<mx::array>& inputs,
                                 const std::vector<int>& axes) override {
    return apply(std::make_shared<Select>(stream(), settings_),
                 all_batch_first(inputs, axes, stream()), dtypes_of(inputs[0], settings_));
  }

  void describe(std::string& key) const override {
    append(key, settings_.kind, settings_.row_axes, settings_.count, settings_.share,
           settings_.detailed);
  }

  bool works_in_place(const std::vector<mx::array>&, int index) const override {
    return index == 0 && is_keeping(settings_.kind);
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
  std::vector<int> row_axes() const {
    std::vector<int> axes;
    for (int axis = -settings_.row_axes; axis < 0; axis++) axes.push_back(axis);
    return axes;
  }

  mx::array where_kept(const mx::array& change, const mx::array& result) {
    mx::array kept = mx::not_equal(mx::stop_gradient(result, stream()),
                                   mx::array(-INFINITY, result.dtype()), stream());
    return elementwise::keep(change, kept, result.dtype(), stream());
  }

  mx::array nonzero_at(const mx::array& change, const mx::array& shares) {
    return elementwise::keep(change, mx::astype(shares, mx::bool_, stream()), shares.dtype(),
                             stream());
  }

  mx::array indices_of(const mx::array& a) {
    Settings settings = settings_;
    if (settings.kind == kind_partition) settings.kind = kind_argpartition;
    return select(mx::stop_gradient(a, stream()), {}, settings, stream()).back();
  }

  // Each value's part in its row's quantile. Equal values share theirs, and a NaN result has none.
  mx::array shares_of(const std::vector<mx::array>& primals) {
    mx::Stream s = stream();
    Settings settings = settings_;
    settings.detailed = true;
    mx::array a = mx::stop_gradient(primals[0], s);
    mx::Dtype dtype = working_dtype(a);
    std::optional<mx::array> where;
    if (primals.size() > 1) where = primals[1];
    std::vector<mx::array> found = select(a, where, settings, s);
    for (mx::array& array : found) array = mx::expand_dims(array, row_axes(), s);
    auto spread = [&](const mx::array& neighbour, const mx::array& part) {
      mx::array equal = mx::logical_and(mx::equal(a, neighbour, s), mx::equal(part, part, s), s);
      if (where) equal = mx::logical_and(equal, *where, s);
      return elementwise::keep(
          mx::divide(part, reduce_rows(reduce::op_sum, equal, settings, dtype, s), s), equal, dtype,
          s);
    };
    mx::array rest = mx::subtract(mx::array(1, dtype), found[3], s);
    return mx::stop_gradient(
        elementwise::add(spread(found[1], rest), spread(found[2], found[3]), 1, 1, dtype, s), s);
  }

  Settings settings_;
};

}  // namespace

std::vector<mx::array> select(const mx::array& a, const std::optional<mx::array>& where,
                              const Settings& settings, mx::Stream stream) {
  std::vector<mx::array> inputs = {settings.kind == kind_argpartition ? as_constant(a, stream) : a};
  if (where) inputs.push_back(as_constant(*where, stream));
  if (settings.kind == kind_keep_mass)
    inputs.push_back(as_constant(
        reduce_rows(reduce::op_logsumexp, a, settings, working_dtype(a), stream), stream));
  return Op::apply(std::make_shared<Select>(stream, settings), std::move(inputs),
                   dtypes_of(a, settings));
}

}  // namespace mk::selection
