#include "csrc/reduce/problem.h"

#include "csrc/runtime/dims.h"

namespace mk::reduce {

namespace {

Dims collapsed(Dims dims, bool reorder) {
  if (reorder && dims.size() > 1) {
    std::stable_sort(dims.begin(), dims.end(), [](const Dim& a, const Dim& b) {
      return uint64_t(std::abs(a.stride) - 1) < uint64_t(std::abs(b.stride) - 1);
    });
  }
  Dims result;
  for (const Dim& dim : dims)
    extend(result, dim, &Dim::stride, &Dim::where_stride, &Dim::weight_stride, &Dim::out_stride);
  if (result.empty()) result.push_back({1, 0, 0, 0, 0});
  return result;
}

}  // namespace

Element Settings::out(int op) const {
  if (op == op_all || op == op_any) return Element::boolean;
  if (op == op_argmin || op == op_argmax) return Element::u32;
  return op <= op_prod ? sum_out : op < op_mean ? ordered_out : real_out;
}

void Settings::promote(Element input) {
  give(input);
  if (is_floating(input)) return;
  real_out = Element::f32;
  if (info(input).bytes < 8)
    sum_out = is_signed(input) || input == Element::boolean ? Element::i32 : Element::u32;
}

bool Settings::takes(Element input) const {
  constexpr uint32_t of_pairs = 1u << op_prod | 1u << op_min | 1u << op_max | 1u << op_all |
                                1u << op_any | 1u << op_argmin | 1u << op_argmax;
  if (input == Element::c64) return is_linear() || (ops & ~of_pairs) == 0;
  // A float holds 24 bits, and these depend on the differences between values.
  return is_floating(input) || info(input).bytes < 4 ||
         !(epilogue || wants(op_var) || wants(op_std));
}

Settings Settings::of_parts() const {
  Settings parts = *this;
  if (sum_out == Element::c64) parts.give(Element::f32);
  return parts;
}

bool Problem::across() const {
  auto distance = [](const Dim& dim) { return uint64_t(std::abs(dim.stride) - 1); };
  return outputs > 1 && (length == 1 || distance(kept[0]) < distance(reduced[0]));
}

mx::Strides result_strides(const Settings& settings, const View& input) {
  mx::Shape shape = input.shape;
  for (int ndim = shape.size(), d = 0; d < ndim && !settings.walks_again(); d++) {
    if (settings.reduces(d, ndim)) shape[d] = 1;
  }
  return dense_strides(shape, memory_order(input));
}

Problem make_problem(const Settings& settings, const Views& inputs) {
  const View& x = inputs[0];
  // An input that is not there stands in as the values, with no strides.
  bool weighted = is_weighted(settings.epilogue), has_where = inputs.size() - weighted > 1;
  const View &where = inputs[has_where], &weight = weighted ? inputs.back() : x;
  Element in = settings.is_linear() ? part_of(x.element) : x.element;
  int parts = info(x.element).bytes / info(in).bytes, bytes = info(in).bytes;
  Problem p{{},
            {},
            parts,
            1,
            in,
            part_of(where.element),
            part_of(weight.element),
            x.misalignment / bytes,
            where.misalignment / info(where.element).bytes,
            weight.misalignment / info(weight.element).bytes,
            has_where,
            x.misalignment % bytes == 0};
  if (parts > 1) p.kept.push_back({parts, 1, 0, 0, 1});
  mx::Strides out = result_strides(settings, x);
  for (int ndim = x.shape.size(), d = ndim - 1; d >= 0; d--) {
    if (x.shape[d] == 1) continue;
    bool reduced = settings.reduces(d, ndim), written = !reduced || settings.walks_again();
    int64_t where_stride = has_where ? stride_from_end(where.shape, where.strides, ndim - d) : 0;
    int64_t weight_stride = weighted ? stride_from_end(weight.shape, weight.strides, ndim - d) : 0;
    (reduced ? p.reduced : p.kept)
        .push_back({x.shape[d], parts * x.strides[d], where_stride, weight_stride,
                    written ? parts * out[d] : 0});
    (reduced ? p.length : p.outputs) *= x.shape[d];
  }
  if (p.length == 0) p.reduced = {{1, 1, 0, 0, 0}};
  // An index counts in the array's own order.
  p.reduced = collapsed(p.reduced, !settings.wants(op_argmin) && !settings.wants(op_argmax));
  p.kept = collapsed(p.kept, true);
  return p;
}

}  // namespace mk::reduce
