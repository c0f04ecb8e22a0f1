// Cuts a reduction into tiles and splits, by its shape alone, and hands them to the threads.
#include "csrc/reduce/cpu.h"

#include <atomic>

#include "csrc/reduce/cpu_kernel.h"
#include "csrc/reduce/tuning.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cpu/parallel_for.h"

namespace mk::reduce {

namespace {

int64_t short_row(const Settings& settings, bool unbuffered) {
  if (!unbuffered) return transposed_rows.buffered;
  return settings.ops >> op_var ? transposed_rows.with_large_state : transposed_rows.other;
}

// Short rows with few neighbours would leave most lanes empty, so they take a longer line of
// outputs.
void take_longer_line(Problem& p) {
  auto longest = std::ranges::max_element(p.kept, {}, &Dim::extent);
  if (!p.across() && p.kept[0].extent < 8 && longest->extent >= 16 && p.length <= 128)
    std::swap(p.kept[0], *longest);
}

// Whether a tile of columns is better filled from several lines of them.
bool joins_lines(const Settings& settings, const Problem& p) {
  int64_t line = p.kept[0].extent;
  if (!p.across() || p.kept.size() < 2 || line > 64) return false;
  if (!settings.walks_again() && p.kept[1].out_stride != line * p.kept[0].out_stride) return false;
  return line < 8 ? p.length <= cpu_tuning.short_column && line * p.kept[1].extent >= 8
                  : p.length <= 32 || line < 12;
}

bool interleaves(const Settings& settings, const Problem& p) {
  const Dim &line = p.kept[0], &terms = p.reduced[0];
  auto is_run = [&](int64_t Dim::* stride) { return terms.*stride == line.extent * line.*stride; };
  return p.across() && line.extent < interleaved_terms && p.reduced.size() == 1 &&
         p.length > cpu_tuning.short_column && is_run(&Dim::stride) && is_run(&Dim::where_stride) &&
         (weighs_rows(settings.epilogue) || is_run(&Dim::weight_stride)) &&
         (!settings.walks_again() || is_run(&Dim::out_stride));
}

Walk choose_walk(const Settings& settings, const Problem& p, bool unbuffered) {
  if (p.kept[0].extent < 8 && p.length > p.kept[0].extent) return Walk::along;
  if (p.across() || (p.reduced.size() > 1 && p.reduced[0].extent < 16)) return Walk::across;
  if (p.reduced.size() > 1) return Walk::along;
  if (p.length <= short_row(settings, unbuffered)) return Walk::turned;
  return unbuffered && p.length <= cpu_tuning.medium_row ? Walk::gathered : Walk::along;
}

// Returns how many tiles there are.
int64_t choose_tiles(const Settings& settings, const Problem& p, CpuReduction& r) {
  int64_t line = p.kept[0].extent;
  int64_t for_length = power_below(cpu_tuning.tile_values /
                                   std::clamp<int64_t>(p.length, 1, cpu_tuning.tile_values));
  if (interleaves(settings, p)) {
    r.walk = Walk::interleaved;
    r.tile_lines = 1, r.tile_outputs = line * interleaved_terms;
    return p.outputs / line;
  }
  if (joins_lines(settings, p)) {
    r.walk = Walk::across, r.unbuffered = false;
    r.tile_lines =
        std::min(p.kept[1].extent, std::clamp<int64_t>(for_length, 128, max_tile_outputs) / line);
    r.tile_outputs = round_up(r.tile_lines * line, 16);
    return p.outputs / (line * p.kept[1].extent) * ceil_div(p.kept[1].extent, r.tile_lines);
  }
  r.walk = choose_walk(settings, p, r.unbuffered);
  r.unbuffered &= r.walk != Walk::turned && p.across() == (r.walk == Walk::across);
  int64_t most = r.walk == Walk::across ? max_tile_outputs
                                        : std::clamp<int64_t>(for_length, 16, max_tile_outputs);
  r.tile_lines = 1;
  r.tile_outputs = r.walk == Walk::along ? 1 : std::min(round_up(line, 16), most);
  return p.outputs / line * ceil_div(line, r.tile_outputs);
}

Element working_element(int op, Element in, Element out) {
  bool exact = op < op_mean && !is_floating(in) && !(op <= op_prod && is_floating(out));
  if (exact) return op > op_prod && is_signed(in) ? Element::i64 : Element::u64;
  return in == Element::f64 || out == Element::f64 ? Element::f64 : Element::f32;
}

}  // namespace

void run_on_cpu(const Settings& settings, const Views& views, const void* const* inputs,
                void* const* outputs) {
  Problem p = make_problem(settings, views);
  take_longer_line(p);
  CpuReduction r;
  r.in = inputs[0];
  r.second = inputs[p.has_where], r.second_element = p.where;
  r.where = settings.has_where(views.size()) ? static_cast<const uint8_t*>(inputs[1]) : nullptr;
  r.weights = is_weighted(settings.epilogue) ? inputs[1 + p.has_where] : nullptr;
  r.element = part_of(p.in), r.weight_element = p.weight;
  r.complex = p.in == Element::c64;
  if (r.complex) {
    r.weights = static_cast<const float*>(r.in) + 1;
    for (Dims* dims : {&p.kept, &p.reduced}) {
      for (Dim& dim : *dims) dim.weight_stride = dim.stride *= 2;
    }
  }
  r.unbuffered = is_floating(p.in) && !r.complex && !r.where && !sums_weights(settings.epilogue) &&
                 p.reduced.size() == 1 && (p.across() ? p.kept[0] : p.reduced[0]).stride == 1;
  r.highest = ~uint64_t(0) >> (64 - value_bits(p.in));
  r.kept = p.kept.data(), r.kept_rank = p.kept.size();
  r.reduced = p.reduced.data(), r.reduced_rank = p.reduced.size();
  r.length = p.length, r.epilogue = settings.epilogue, r.ddof = settings.ddof;
  r.op_count = 0;
  for (int op = 0; op < operators; op++) {
    if (!settings.wants(op)) continue;
    r.ops[r.op_count] = {op, working_element(op, p.in, settings.out(op)), settings.out(op),
                         outputs[r.op_count]};
    r.unbuffered &= r.ops[r.op_count++].work == Element::f32;
  }

  int64_t tiles = r.tiles = choose_tiles(settings, p, r);
  int64_t line_terms = terms_per_line(r);
  r.share = std::max<int64_t>(
      {cpu_tuning.least_split_values / r.tile_outputs * line_terms,
       r.walk == Walk::gathered ? cpu_tuning.medium_row : 1024,
       round_up(ceil_div(p.length, std::max<int64_t>(cpu_tuning.most_tasks / tiles, 1)), 1024)});
  // An epilogue that takes its rows whole finds them in the cache for its second walk.
  if (settings.walks_again() && r.walk == Walk::along && tiles >= 16 &&
      p.length <= cpu_tuning.cached_row)
    r.share = cpu_tuning.cached_row;
  r.splits = std::max<int64_t>(ceil_div(p.length, r.share), 1);

  const CpuKernel& kernel = selected_reduce_kernel();
  std::atomic<bool> moderate = true;
  auto run = [&](Phase phase, int64_t count, int64_t values) {
    parallel_for(count,
                 r.tile_outputs * (values / line_terms + 16) * (settings.ops >> op_var ? 2 : 1) / 2,
                 [&](int64_t begin, int64_t end) {
                   if (!kernel.run(r, phase, begin, end, thread_scratch(kernel.scratch_bytes(r))))
                     moderate = false;
                 });
  };
  if (r.splits == 1) return run(Phase::whole, tiles, p.length);
  struct alignas(64) Line {
    char bytes[64];
  };
  std::unique_ptr<Line[]> saved(
      new Line[ceil_div(tiles * r.splits * kernel.tile_state_bytes(r), sizeof(Line))]);
  r.saved = saved.get();
  for (bool rescales : {false, true}) {
    r.rescales = rescales;
    run(Phase::save, tiles * r.splits, r.share);
    run(Phase::finish, tiles, r.splits);
    if (moderate) break;
  }
  if (settings.walks_again()) run(Phase::epilogue, tiles * r.splits, r.share);
}

}  // namespace mk::reduce
