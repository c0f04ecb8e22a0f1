#include "csrc/attention/problem.h"

#include <limits>

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/dims.h"
#include "mlx/utils.h"

namespace mk::attention {

namespace {

constexpr Role restrictions[] = {role_mask, role_block_mask, role_query_segments,
                                 role_key_segments};

template <typename Differs>
bool any_restriction(Differs differs) {
  return std::ranges::any_of(restrictions, differs);
}

// Of the table of cells.
std::array<int64_t, 3> cell_extents(const Problem& p) {
  bool by_head = any_restriction([&](Role role) { return p.strides(role).head != 0; });
  bool by_query = any_restriction([&](Role role) { return p.strides(role).row != 0; });
  return {by_head ? p.heads : 1,
          ceil_div(by_query ? p.queries : std::min<int64_t>(p.queries, 1), p.cell()),
          ceil_div(p.keys, p.cell())};
}

void lay_out_cells(Problem& p) {
  auto [heads, rows, columns] = cell_extents(p);
  p.operands[role_cells].strides = {heads > 1 ? rows * columns : 0, rows > 1 ? columns : 0, 1};
  int64_t size = heads * rows * columns;
  for (BatchDim& dim : p.batch) {
    if (!any_restriction([&](Role role) { return dim.strides[role] != 0; })) continue;
    dim.strides[role_cells] = size;
    size *= dim.extent;
  }
}

}  // namespace

mx::Strides by_query_then_head(const mx::Shape& shape) {
  AxisOrder order = row_major(shape.size());
  std::swap(order.end()[-3], order.end()[-2]);
  return dense_strides(shape, order);
}

int64_t Problem::batch_count() const {
  return size_of(batch);
}

Header Problem::header() const {
  Header header{};
  for (int role = 0; role < roles; role++) header.strides[role] = operands[role].strides;
  header.queries = queries, header.keys = keys, header.columns = columns;
  header.heads = heads, header.heads_per_key = heads_per_key();
  header.band = band;
  header.scale = settings.scale, header.softcap = settings.softcap;
  Element mask = operands[role_mask].element;
  header.hidden = mask == Element::f16    ? -65504.0f
                  : mask == Element::bf16 ? -0x1.fep127f
                                          : std::numeric_limits<float>::lowest();
  auto extents = cell_extents(*this);
  header.cell_heads = extents[0], header.cell_rows = extents[1], header.cell_columns = extents[2];
  return header;
}

int Problem::vector_width(Role role) const {
  const Operand& operand = operands[role];
  if (operand.strides.column != 1) return 1;
  int64_t bits = (max_alignment | operand.misalignment) / info(operand.element).bytes;
  bits |= operand.strides.head | operand.strides.row;
  for (const BatchDim& dim : batch) bits |= dim.strides[role];
  return power_dividing(bits);
}

Problem Problem::of_cells() const {
  Problem p = *this;
  p.batch.clear();
  for (const BatchDim& dim : batch) {
    if (dim.strides[role_cells] != 0) p.batch.push_back(dim);
  }
  return p;
}

int64_t Problem::cell_count() const {
  auto [heads, rows, columns] = cell_extents(*this);
  return of_cells().batch_count() * heads * rows * columns;
}

void Problem::lay_out(Role role, int64_t heads, int64_t rows, int64_t columns) {
  operands[role].strides =
      columns == 1 ? Strides{rows, 1, 0} : Strides{columns, heads * columns, 1};
  int64_t size = heads * rows * columns;
  for (BatchDim& dim : batch) dim.strides[role] = std::exchange(size, size * dim.extent);
}

mx::Shape batch_of(const Settings& settings, const std::vector<mx::Shape>& shapes) {
  mx::Shape batch(shapes[role_q].begin(), shapes[role_q].end() - 3);
  for (const mx::Shape& shape : shapes) {
    for (int d = 0; d < settings.leading; d++) {
      if (batch[d] != 1 && shape[d] != 1 && shape[d] != batch[d])
        throw std::invalid_argument(std::string("[") + settings.op() +
                                    "] The mapped axes must have one size.");
      if (batch[d] == 1) batch[d] = shape[d];
    }
  }
  return batch;
}

Problem make_problem(const Settings& settings, const Views& inputs) {
  const mx::Shape &q = inputs[role_q].shape, &v = inputs[role_v].shape;
  Problem p{settings,
            q.end()[-3],
            v.end()[-3],
            q.end()[-2],
            v.end()[-2],
            q.back(),
            settings.value_size(v.back())};
  p.columns = settings.has(role_indices) && p.keys > 0
                  ? inputs[settings.inputs[role_indices]].shape.back()
                  : p.keys;
  std::vector<mx::Shape> shapes;
  for (const View& input : inputs) shapes.push_back(input.shape);
  mx::Shape batch = batch_of(settings, shapes);
  std::vector<BatchDim> dims(batch.size());
  for (int role = 0; role < roles; role++) {
    Operand& operand = p.operands[role] = {settings.inputs[role], inputs[role_q].element};
    if (operand.input < 0) continue;
    const View& view = inputs[operand.input];
    mx::Shape shape = in_full(view.shape, Role(role), settings.leading, 1);
    mx::Strides strides = in_full(view.strides, Role(role), settings.leading, 0);
    auto stride = [&](int back) { return stride_from_end(shape, strides, back); };
    operand = {operand.input, view.element, view.misalignment, {stride(3), stride(2), stride(1)}};
    for (size_t d = 0; d < dims.size(); d++) dims[d].strides[role] = stride(4 + d);
  }
  for (size_t d = 0; d < dims.size(); d++) {
    dims[d].extent = batch.end()[-1 - int(d)];
    if (dims[d].extent != 1) p.batch.push_back(dims[d]);
  }
  // The last query lines up with the last key.
  int64_t offset = p.keys - p.queries, reach = settings.window ? settings.window - 1 : INT32_MAX;
  p.band = {int32_t(std::max(offset - reach, -p.queries)),
            int32_t(std::min(offset + (settings.causal ? 0 : reach), p.keys))};
  if (p.has_cells()) lay_out_cells(p);
  return p;
}

}  // namespace mk::attention
