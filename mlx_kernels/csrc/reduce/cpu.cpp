// Cuts a reduction into tiles and splits, by its shape alone, and hands them to the threads.
#include "reduce/cpu.h"

#include <atomic>

#include "reduce/cpu_kernel.h"
#include "runtime/arithmetic.h"
#include "runtime/parallel.h"

namespace mk::reduce {

namespace {

// Rows up to this long cost less to transpose than to merge across lanes.
int64_t short_row(const Settings& settings, bool in_place) {
  return !in_place ? 400 : settings.ops >> op_var ? 160 : 47;
}

// Longer ones are worth a merge of their own.
constexpr int64_t medium_row = 2048;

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
  if (!settings.softmax && p.kept[1].out_stride != line * p.kept[0].out_stride) return false;
  return line < 8 ? p.length <= 256 && line * p.kept[1].extent >= 8 : p.length <= 32 || line < 12;
}

Walk choose_walk(const Settings& settings, const Problem& p, bool in_place) {
  if (p.kept[0].extent < 8 && p.length > p.kept[0].extent) return Walk::along;
  if (p.across() || (p.reduced.size() > 1 && p.reduced[0].extent < 16)) return Walk::across;
  if (p.reduced.size() > 1) return Walk::along;
  if (p.length <= short_row(settings, in_place)) return Walk::turned;
  return in_place && p.length <= medium_row ? Walk::gathered : Walk::along;
}

// Returns how many tiles there are.
int64_t choose_tiles(const Settings& settings, const Problem& p, CpuReduction& r) {
  int64_t line = p.kept[0].extent;
  int64_t for_length = power_below(2048 / std::clamp<int64_t>(p.length, 1, 2048));
  if (joins_lines(settings, p)) {
    r.walk = Walk::across, r.in_place = false;
    r.tile_lines =
        std::min(p.kept[1].extent, std::clamp<int64_t>(for_length, 128, max_tile_outputs) / line);
    r.tile_outputs = round_up(r.tile_lines * line, 16);
    return p.outputs / (line * p.kept[1].extent) * ceil_div(p.kept[1].extent, r.tile_lines);
  }
  r.walk = choose_walk(settings, p, r.in_place);
  r.in_place &= r.walk != Walk::turned && p.across() == (r.walk == Walk::across);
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
  r.where = p.has_where ? static_cast<const uint8_t*>(inputs[1]) : nullptr;
  r.weights = is_weighted(settings.softmax) ? inputs[1 + p.has_where] : nullptr;
  r.element = part_of(p.in), r.weight_element = p.weight;
  r.complex = p.in == Element::c64;
  if (r.complex) {
    r.weights = static_cast<const float*>(r.in) + 1;
    for (Dims* dims : {&p.kept, &p.reduced}) {
      for (Dim& dim : *dims) dim.weight_stride = dim.stride *= 2;
    }
  }
  r.in_place = is_floating(p.in) && !r.complex && !p.has_where && !sums_weights(settings.softmax) &&
               p.reduced.size() == 1 && (p.across() ? p.kept[0] : p.reduced[0]).stride == 1;
  r.highest = ~uint64_t(0) >> (64 - value_bits(p.in));
  r.kept = p.kept.data(), r.kept_rank = p.kept.size();
  r.reduced = p.reduced.data(), r.reduced_rank = p.reduced.size();
  r.length = p.length, r.softmax = settings.softmax, r.ddof = settings.ddof;
  r.op_count = 0;
  for (int op = 0; op < operators; op++) {
    if (!settings.wants(op)) continue;
    r.ops[r.op_count] = {op, working_element(op, p.in, settings.out(op)), settings.out(op),
                         outputs[r.op_count]};
    r.in_place &= r.ops[r.op_count++].work == Element::f32;
  }

  int64_t tiles = r.tiles = choose_tiles(settings, p, r);
  r.share =
      std::max<int64_t>({(1 << 16) / r.tile_outputs, r.walk == Walk::gathered ? medium_row : 1024,
                         round_up(ceil_div(p.length, std::max<int64_t>(256 / tiles, 1)), 1024)});
  // A softmax that takes its rows whole finds them in the cache for its second walk.
  if (r.softmax && r.walk == Walk::along && tiles >= 16 && p.length <= 1 << 18) r.share = 1 << 18;
  r.splits = std::max<int64_t>(ceil_div(p.length, r.share), 1);

  const CpuKernel& kernel = selected_reduce_kernel();
  std::atomic<bool> moderate = true;
  auto run = [&](Phase phase, int64_t count, int64_t values) {
    parallel_for(count, r.tile_outputs * (values + 16) * (settings.ops >> op_var ? 2 : 1) / 2,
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
  if (r.softmax) run(Phase::normalize, tiles * r.splits, r.share);
}

}  // namespace mk::reduce
