#include "fft/gpu_schedule.h"

#include <set>

#include "runtime/arithmetic.h"
#include "runtime/cache.h"

namespace mk::fft {

namespace {

constexpr int simd_lanes = 32, most_values = 36, core_registers = 65536;

// Costs are in instructions. Memory takes as long as this many to read and write a point.
constexpr double memory_cost = 100;
constexpr double exchange_cost = 12, twiddle_cost = 7, staging_cost = 12;

// One stage cannot change how threads are seated, and a thread that has a whole line to itself
// would move it in small pieces.
bool is_spread(const Core& core, const Situation& situation) {
  return core.radices.size() == 1 &&
         (core.lanes > 1 || situation.in_across != situation.out_across);
}

std::vector<GpuStage> stages_of(const Core& core) {
  std::vector<int> radices = core.radices;
  size_t turn = radices.size();
  if (core.algorithm != stockham)
    radices.insert(radices.end(), core.radices.rbegin(), core.radices.rend());
  std::vector<GpuStage> stages;
  int span = 1, total = core.size;
  for (int radix : radices) {
    if (stages.size() == turn) span = 1;
    int outputs = stages.empty() && core.pruned() ? radix / 2 + 1 : radix;
    stages.push_back({radix, span, total / radix, outputs});
    total = total / radix * outputs;
    span *= outputs;
  }
  return stages;
}

// The turns that threadgroup memory takes for the first few simdgroups' accesses to slot(line,
// lane).
template <typename Slot>
int bank_turns(const Core& core, const GpuStage& stage, int banks, Slot slot) {
  int turns = 0, threads = std::min(core.lines * core.lanes, 8 * simd_lanes);
  for (int first = 0; first < threads; first += banks) {
    int counts[simd_lanes] = {};
    for (int t = first; t < std::min(first + banks, threads); t++) {
      int line = stage.across ? t % core.lines : t / core.lanes;
      int lane = stage.across ? t / core.lines : t % core.lanes;
      if (lane < stage.butterflies) counts[slot(line, lane) % banks]++;
    }
    turns += std::ranges::max(counts);
  }
  return turns;
}

// The layout with the fewest bank conflicts that has at most `most` slots for each line.
GpuStage with_best_layout(const Core& core, GpuStage from, const GpuStage& to, int banks,
                          int most) {
  int block = from.span * from.outputs, blocks = from.butterflies / from.span, fewest = INT32_MAX;
  for (int pad = 0; pad < banks; pad++) {
    int least = blocks * (block + pad);
    for (int pitch = least; pitch < least + (core.lines > 1 ? banks : 1) && pitch <= most;
         pitch++) {
      int turns = bank_turns(core, from, banks,
                             [&](int line, int j) {
                               return line * pitch + j / from.span * (block + pad) + j % from.span;
                             }) +
                  bank_turns(core, to, banks,
                             [&](int line, int j) { return line * pitch + j + j / block * pad; });
      if (turns < fewest) fewest = turns, from.pad = pad, from.pitch = pitch;
    }
  }
  return from;
}

// The trials would be most of the time that a new shape takes to plan.
void choose_layout(const Core& core, GpuStage& from, const GpuStage& to, int banks, int most) {
  static auto* layouts = new Cache<GpuStage>(4096);
  std::string key;
  append(key, core.lines, core.lanes, from.radix, from.span, from.butterflies, from.outputs,
         from.across, to.butterflies, to.across, banks, most);
  from = *layouts->get(key, [&] { return with_best_layout(core, from, to, banks, most); });
}

// How much longer memory takes when neighbouring threads reach only this many neighbouring bytes.
double narrowness(int bytes) {
  return bytes >= 128 ? 1 : bytes >= 64 ? 1.15 : bytes >= 32 ? 1.6 : bytes >= 16 ? 2.2 : 4;
}

double cost_of(const Core& core, const Situation& situation, const Threadgroup& group) {
  double work = 0;
  for (const GpuStage& stage : group.stages) {
    // Lanes without a butterfly cost their turn, unless they fill simdgroups of their own.
    int seats = round_up(stage.butterflies, core.lanes);
    double used = stage.across || core.lanes >= 64 ? (seats + 2.0 * stage.butterflies) / 3 : seats;
    double exchange = exchange_cost * (group.splits ? 1 + 0.2 * group.windows : 1);
    work += used * stage.radix *
            (butterfly_cost(stage.radix) + (stage.span > 1 ? twiddle_cost + exchange : 4));
  }
  work += core.points() * staging_cost * (group.staged_in + group.staged_out) *
          (core.algorithm == rader ? 4 : 1);
  work *= double(group.threads) / (core.lines * core.lanes);

  auto access = [&](bool across, bool staged, const GpuStage& stage, bool real) {
    int size = real && (across || !core.packed) ? 4 : 8;
    if (across)
      return narrowness(
          std::max(size * core.lines,
                   core.lines >= situation.neighbours && situation.neighbours < 16 ? 128 : 0));
    int run = staged ? core.lanes : std::min(core.lanes, stage.butterflies);
    if (core.points() <= 2 * run) return 1.0;
    return narrowness(size * run * 3 / 2) * (run % 4 == 0 ? 1 : 1.03);
  };
  double memory =
      memory_cost * (core.kind == complex_to_complex ? core.length : core.length / 2.0) *
      (access(situation.in_across, group.staged_in, group.stages.front(), core.kind == from_real) +
       access(situation.out_across, group.staged_out, group.stages.back(), core.kind == to_real)) /
      2;

  // Memory that is written in part of a sector is read first.
  int written = 8 * (situation.out_across ? core.lines
                     : core.pruned()      ? group.stages[0].outputs
                                          : std::clamp(core.lanes, 16, simd_lanes));
  if (situation.ragged || (core.kind == from_real && !situation.out_across && !situation.has_bank))
    memory *= 1 + 24.0 / written;

  // A core needs several threadgroups, so that one computes while another waits for memory.
  int resident = core_registers / (group.threads * group.registers);
  double overlap = resident >= 4 ? 3 : resident >= 2 ? 2 : 1.3;
  double crowding = group.values > 16
                        ? 1 + (group.values - 16) * (situation.in_across ? 0.012 : 0.025)
                    : group.values < 10 ? 1.25
                                        : 1;
  return std::pow(std::pow(memory, overlap) + std::pow(work * crowding, overlap), 1 / overlap);
}

// Lines for a threadgroup of about 128 threads, with few left over.
int lines_along(int lanes, bool has_bank) {
  int best = 1;
  double least = INFINITY;
  for (int lines = 1; lines == 1 || lines * lanes <= 320; lines++) {
    int threads = round_up(lines * lanes, simd_lanes);
    double waste = double(threads) / (lines * lanes) +
                   0.04 * std::abs(std::log2(threads / double(has_bank ? 192 : 128)));
    if (waste < least) least = waste, best = lines;
  }
  return best;
}

}  // namespace

Threadgroup::Threadgroup(const Core& core, const Situation& situation, const GpuLimits& limits,
                         bool choose_pads)
    : stages(stages_of(core)), threads(round_up(core.lines * core.lanes, simd_lanes)), values(0) {
  bool spread = is_spread(core, situation);
  staged_in = core.algorithm == rader || (spread && !situation.in_across);
  staged_out = core.algorithm == rader || (core.packed && core.kind == from_real) ||
               (spread && !situation.out_across);
  for (GpuStage& stage : stages) {
    stage.across = spread || situation.out_across;
    values = std::max<int>(values, ceil_div(stage.butterflies, core.lanes) * stage.radix);
  }
  if (!staged_in && core.radices.size() > 1) stages.front().across = situation.in_across;
  if (staged_in) values = std::max<int>(values, ceil_div(core.points(), core.lanes));
  registers = std::max(
      40, 2 * values + (values > 16 || (core.algorithm != stockham && threads <= 128) ? 44 : 32));
  // A second threadgroup on a core is worth a few spills.
  if (int halved = core_registers / 2 / threads; halved < registers && halved >= 2 * values + 16)
    registers = halved;

  power_pitch = situation.has_bank ? (core.length / 2 + 1) * (core.kind == from_real) +
                                         core.length * (core.kind != from_real)
                                   : 0;
  if (situation.has_bank) power_pitch |= 1;
  int power_bytes = 4 * core.lines * power_pitch, room = limits.threadgroup_bytes - power_bytes;
  staged_pitch = core.lines == 1 ? core.points() : core.points() | 1;
  int most = core.radices.size() > 1
                 ? stages[0].butterflies * (stages[0].outputs + 1) + core.size / 16 + 16
                 : 0;
  splits = 8 * core.lines * most > room;
  windows = splits ? ceil_div(4 * core.lines * most, std::max(room, 4)) : 1;
  int pitch = choose_pads ? 0 : most;
  for (size_t s = 0; choose_pads && s + 1 < stages.size(); s++) {
    if (s + 1 == core.radices.size()) continue;
    choose_layout(core, stages[s], stages[s + 1], splits ? 32 : 16, most);
    pitch = std::max(pitch, stages[s].pitch);
  }
  window_slots = ceil_div(core.lines * pitch, windows);
  powers = std::max(window_slots * (splits ? 1 : 2),
                    staged_in || staged_out ? 2 * core.lines * staged_pitch : 0);
  bytes = round_up(4 * powers + power_bytes, 16);
}

void Gpu::describe(std::string& key) const {
  append(key, "gpu", limits_.max_threads, limits_.threadgroup_bytes);
}

void Gpu::schedule(Core& best, const Situation& situation) const {
  Core core = best;
  bool across = situation.in_across || situation.out_across;
  for (const std::vector<int>& radices : radix_choices(core.size, 32)) {
    core.radices = radices;
    std::set<int> lane_choices;
    for (const GpuStage& stage : stages_of(core)) {
      for (int rounds = 1; rounds * stage.radix <= most_values; rounds++)
        lane_choices.insert(ceil_div(stage.butterflies, rounds));
    }
    if (radices.size() == 1) lane_choices.insert({core.size <= 4 ? 2 : 4});
    for (int lanes : lane_choices) {
      core.lanes = lanes;
      int along = lines_along(lanes, situation.has_bank);
      int wide = std::max<int>({situation.neighbours, int(power_below(along)),
                                situation.ragged             ? 2 * simd_lanes
                                : is_spread(core, situation) ? simd_lanes
                                                             : 1});
      for (int lines :
           {across || is_spread(core, situation) ? wide : along, wide / 2, wide / 4, wide / 8, 1}) {
        if (lines < 1 || lines * lanes > limits_.max_threads) continue;
        core.lines = lines;
        Threadgroup group(core, situation, limits_, false);
        if (group.values > most_values ||
            group.threads * (2 * group.values + 24) > core_registers ||
            group.bytes > limits_.threadgroup_bytes || group.windows > 3)
          continue;
        core.cost = cost_of(core, situation, group);
        if (core.cost < best.cost) best = core;
        if (!across) break;
      }
    }
  }
}

}  // namespace mk::fft
