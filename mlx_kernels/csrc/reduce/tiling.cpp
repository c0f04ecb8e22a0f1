#include "csrc/reduce/tiling.h"

#include "csrc/reduce/tuning.h"
#include "csrc/runtime/arithmetic.h"

namespace mk::reduce {

namespace {

// The most neighbours along `inner` that one aligned access can take from an array.
int64_t aligned_run(const Problem& p, const Dim& inner, int64_t Dim::* stride,
                    int64_t misalignment) {
  if (inner.*stride != 1) return 1;
  int64_t bits = 16 | inner.extent | misalignment;
  for (const Dims* dims : {&p.kept, &p.reduced}) {
    for (const Dim& dim : *dims) bits |= &dim == &inner ? 0 : dim.*stride;
  }
  return power_dividing(bits);
}

// Whether each value has the same offset in another aligned buffer as in the input's.
bool aligned_alike(const Problem& p, int64_t Dim::* stride, int misalignment) {
  auto same = [&](const Dim& dim) { return dim.extent == 1 || dim.stride == dim.*stride; };
  return p.misalignment == 0 && misalignment == 0 && std::ranges::all_of(p.kept, same) &&
         std::ranges::all_of(p.reduced, same);
}

// Whether a thread has registers to spare for more values.
bool is_light(const Settings& settings, const Problem& p) {
  return !p.has_where && !is_weighted(settings.epilogue) && std::has_single_bit(settings.ops) &&
         p.reduced.size() == 1 && info(p.in).bytes < 8;
}

// Whether its further inputs, held two to a register, leave room for more threads on a core.
bool holds_pairs(const Settings& settings, const Problem& p, const Tiling& t) {
  bool of_softmax = sums_weights(settings.epilogue) && !is_norm_gradient(settings.epilogue);
  return info(p.in).bytes == 2 && t.chunk == 8 &&
         (normalizes(settings.epilogue) || (of_softmax && !p.has_where));
}

int usual_loads(int chunk, int bytes) {
  return chunk * bytes == 16 ? block_loads.of_16_bytes
         : chunk > 1         ? block_loads.of_several_values
                             : block_loads.of_one_value;
}

// Enough to take each output's values in one block.
int most_lanes(const Tiling& t) {
  return std::min<int64_t>(t.threads, power_above(ceil_div(t.steps, t.batch)));
}

// Of the threadgroup memory, if that many groups share a core. The GPU keeps a little for each.
int room_among(int groups, const GpuLimits& limits) {
  return limits.threadgroup_bytes / groups - 1024;
}

// An epilogue walks a long row twice, and stashes it meanwhile. The longer the row, the fewer and
// larger are the groups that share a core.
void make_room_for_row(Tiling& t, const Settings& settings, const Problem& p,
                       const GpuLimits& limits) {
  int64_t row_bytes = p.length * info(p.in).bytes;
  t.stash_room = room_among(3, limits);
  if (t.steps <= 4 * t.batch * t.threads) {
    if (holds_pairs(settings, p, t)) t.registers = thread_registers.with_more_state;
    return;
  }
  if (row_bytes > gpu_tuning.most_stashed_row_bytes) return;
  int groups = row_bytes < room_among(2, limits) ? 2 : 1;
  if (t.registers < thread_registers.with_more_inputs) t.registers = thread_registers.plain;
  t.threads = std::clamp<int>(power_below(limits.registers / t.registers / groups), t.threads,
                              limits.max_threads);
  t.stash_room = room_among(groups, limits);
}

void tile_rows(Tiling& t, const Settings& settings, const Problem& p, const GpuLimits& limits) {
  const Dim& inner = p.reduced[0];
  int bytes = info(p.in).bytes, widest = std::min(16 / bytes, 8);
  t.chunk = std::min<int64_t>(aligned_run(p, inner, &Dim::stride, p.misalignment), widest);
  if (!limits.is_tuned && t.chunk < widest) t.chunk = 1;
  t.peels = t.chunk < widest && inner.stride == 1 && p.reduced.size() == 1 &&
            p.length >= gpu_tuning.least_peeled_length && !p.has_where &&
            (!settings.walks_again() || aligned_alike(p, &Dim::out_stride, 0));
  if (t.peels) t.chunk = widest;
  t.steps = p.length / t.chunk;
  int load_bytes = t.chunk * bytes;
  int loads = t.chunk == 1 && bytes == 2 && t.steps > 16 && is_light(settings, p)
                  ? block_loads.of_one_half
                  : usual_loads(t.chunk, bytes);
  t.batch = std::min<int64_t>(loads, power_above(t.steps));
  if (settings.walks_again()) make_room_for_row(t, settings, p, limits);

  int most = most_lanes(t);
  t.staged = settings.walks_again() && !t.peels && p.kept.size() == 1 && p.reduced.size() == 1 &&
             inner.out_stride == 1 && t.steps > 2 && most <= 32 &&
             (load_bytes < 16 || (t.steps < 16 && t.steps % 2 == 1));
  // Few lanes merge cheaply, and the first-level cache keeps the rest of what a narrow load
  // fetches. Wide loads, and stores that are not staged, should use all of each 32 bytes.
  bool spreads = t.steps > 2 && (load_bytes == 16 || (settings.walks_again() && !t.staged));
  int64_t least =
      spreads ? std::min<int64_t>({power_below(t.steps), (t.steps > 16 ? 64 : 32) / load_bytes, 8})
              : 1;
  int64_t wanted = most <= 32 || settings.walks_again()
                       ? most
                       : std::max<int64_t>(32, power_below(t.steps / t.batch / 8));
  t.lanes = std::clamp<int64_t>(std::max(least, wanted), t.peels ? 16 : 1, t.threads);
  t.batch = std::min<int64_t>(t.batch, power_above(ceil_div(t.steps, t.lanes)));
  t.rows = t.peels || std::popcount(settings.ops) > 3 ? 1 : std::min(loads / t.batch, 8);
}

// Each of a thread's columns has a state to merge, so short ones go to few lanes, in one block.
void tile_columns(Tiling& t, const Settings& settings, const Problem& p, const GpuLimits& limits) {
  int bytes = info(p.in).bytes,
      values = is_light(settings, p) ? gpu_tuning.light_column_values : gpu_tuning.column_values;
  bool is_short = p.length <= values / 2 * (settings.walks_again() ? 16 : 8);
  // Results are stored one by one, so a thread has few if their columns are short.
  int widest = is_short ? (settings.walks_again() && 4 * p.length <= values ? 4 : 2)
               : std::has_single_bit(settings.ops) ? 8
                                                   : 4;
  t.rows = t.chunk = std::min<int64_t>(
      {aligned_run(p, p.kept[0], &Dim::stride, p.misalignment), 16 / bytes, widest});
  t.steps = p.length;
  int loads = is_short ? values / widest
                       : std::max(usual_loads(t.chunk, bytes), bytes == 2 ? values / 8 : 0);
  t.batch = std::min<int64_t>(loads, power_above(t.steps));
  // A tile stays within a narrow line of outputs if its next terms lie nearer than the next line.
  bool narrow = p.kept.size() > 1 && p.kept[0].extent * bytes < 64 &&
                std::abs(p.reduced[0].stride) < std::abs(p.kept[1].stride);
  int64_t neighbours = narrow ? p.kept[0].extent : p.outputs;
  t.lanes = t.threads / std::min<int64_t>(32, power_above(neighbours / t.rows));
  if (is_short) t.lanes = most_lanes(t);
  // A narrower tile fits the stash.
  if (settings.walks_again() && !is_short && p.length <= gpu_tuning.most_stashed_column) {
    t.lanes = std::max(t.lanes, 32);
    t.stash_room = room_among(2, limits);
  }
  t.lanes = std::min(t.lanes, most_lanes(t));
  if (t.batch * t.chunk * bytes > 128 || (t.rows > 4 && settings.ops >> op_var))
    t.registers = thread_registers.with_more_inputs;
}

}  // namespace

Tiling choose_tiling(const Settings& settings, const Problem& p, const GpuLimits& limits) {
  Tiling t{p.across()};
  t.registers =
      weighs_values(settings.epilogue) || (settings.walks_again() && p.has_where)
          ? thread_registers.with_more_inputs
      : t.across || settings.walks_again() || p.has_where || !std::has_single_bit(settings.ops)
          ? thread_registers.with_more_state
          : thread_registers.plain;
  (t.across ? tile_columns : tile_rows)(t, settings, p, limits);
  // Few outputs get more lanes each. Large columns are better split, which keeps their tiles wide.
  int most_across =
      p.outputs * p.length * info(p.in).bytes <= gpu_tuning.most_unsplit_column_bytes ? 32 : 1;
  while (t.lanes < most_lanes(t) && ceil_div(p.outputs, t.tile_outputs()) < limits.cores &&
         (!t.across || t.lanes < most_across))
    t.lanes *= 2;
  // A few blocks are made equal, or much of the last would be wasted.
  int64_t each = std::max<int64_t>(ceil_div(t.steps, t.lanes), 1), blocks = ceil_div(each, t.batch);
  if (blocks <= 3 && limits.is_tuned) t.batch = ceil_div(each, blocks);
  t.staged &= t.block_values() * info(settings.real_out).bytes <= limits.threadgroup_bytes;
  return t;
}

int step_beside(const Problem& p, const Tiling& t, int64_t Dim::* stride, int misalignment) {
  const Dim& inner = t.across ? p.kept[0] : p.reduced[0];
  bool packed = t.peels ? aligned_alike(p, stride, misalignment)
                        : aligned_run(p, inner, stride, misalignment) >= t.chunk;
  return inner.*stride == 0 ? 0 : packed ? 1 : -1;
}

}  // namespace mk::reduce
