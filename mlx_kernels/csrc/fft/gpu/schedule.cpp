#include "csrc/fft/gpu/schedule.h"

#include <set>

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cache.h"

namespace mk::fft {

namespace {

// One stage cannot change how threads are seated, and a thread that has a whole line to itself
// would move it in small pieces.
bool is_spread(const LineFft& line_fft, const Situation& situation) {
  return line_fft.radices.size() == 1 &&
         (line_fft.lanes > 1 || situation.in_across != situation.out_across);
}

std::vector<GpuStage> stages_of(const LineFft& line_fft) {
  std::vector<int> radices = line_fft.radices;
  size_t turn = radices.size();
  if (line_fft.algorithm != stockham)
    radices.insert(radices.end(), line_fft.radices.rbegin(), line_fft.radices.rend());
  std::vector<GpuStage> stages;
  int span = 1, total = line_fft.size;
  for (int radix : radices) {
    if (stages.size() == turn) span = 1;
    int outputs = stages.empty() && line_fft.pruned() ? radix / 2 + 1 : radix;
    stages.push_back({radix, span, total / radix, outputs});
    total = total / radix * outputs;
    span *= outputs;
  }
  return stages;
}

// The turns that threadgroup memory takes for the first few simdgroups' accesses to slot(line,
// lane).
template <typename Slot>
int bank_turns(const LineFft& line_fft, const GpuStage& stage, int banks, Slot slot) {
  int turns = 0, threads = std::min(line_fft.lines * line_fft.lanes, 8 * simd_lanes);
  for (int first = 0; first < threads; first += banks) {
    int counts[simd_lanes] = {};
    for (int t = first; t < std::min(first + banks, threads); t++) {
      int line = stage.across ? t % line_fft.lines : t / line_fft.lanes;
      int lane = stage.across ? t / line_fft.lines : t % line_fft.lanes;
      if (lane < stage.butterflies) counts[slot(line, lane) % banks]++;
    }
    turns += std::ranges::max(counts);
  }
  return turns;
}

// The layout with the fewest bank conflicts that has at most `most` slots for each line.
GpuStage with_best_layout(const LineFft& line_fft, GpuStage from, const GpuStage& to, int banks,
                          int most) {
  int block = from.span * from.outputs, blocks = from.butterflies / from.span, fewest = INT32_MAX;
  for (int pad = 0; pad < banks; pad++) {
    int least = blocks * (block + pad);
    for (int pitch = least; pitch < least + (line_fft.lines > 1 ? banks : 1) && pitch <= most;
         pitch++) {
      int turns = bank_turns(line_fft, from, banks,
                             [&](int line, int j) {
                               return line * pitch + j / from.span * (block + pad) + j % from.span;
                             }) +
                  bank_turns(line_fft, to, banks,
                             [&](int line, int j) { return line * pitch + j + j / block * pad; });
      if (turns < fewest) fewest = turns, from.pad = pad, from.pitch = pitch;
    }
  }
  return from;
}

// The trials would be most of the time that a new shape takes to plan.
void choose_layout(const LineFft& line_fft, GpuStage& from, const GpuStage& to, int banks,
                   int most) {
  static auto* layouts = new Cache<GpuStage>(4096);
  std::string key;
  append(key, line_fft.lines, line_fft.lanes, from.radix, from.span, from.butterflies, from.outputs,
         from.across, to.butterflies, to.across, banks, most);
  from = *layouts->get(key, [&] { return with_best_layout(line_fft, from, to, banks, most); });
}

double narrowness(int bytes) {
  return std::ranges::find_if(narrow_access_costs, [&](auto row) { return bytes >= row.bytes; })
      ->slowdown;
}

// How much longer than the estimate a line of two transforms, or of two halves, takes.
double correction(const LineFft& line_fft, const Threadgroup& group, int resident, double crowding,
                  const GpuLimits& limits) {
  const auto& fitted = fitted_corrections;
  if (!limits.is_tuned) return 1;
  if (line_fft.in_halves) {
    // Registers go to four simdgroups at a time, in steps of eight.
    int registers = limits.registers / round_up(group.threads, 4 * simd_lanes) / 8 * 8;
    int missing = std::max(2 * group.values + fitted.spare_in_halves - registers, 0);
    return std::pow(fitted.missing_register, missing) *
           std::pow(crowding, fitted.crowding_in_halves);
  }
  if (line_fft.size < fitted.least_size) return 1;
  if (line_fft.algorithm != bluestein) return line_fft.algorithm == rader ? fitted.base : 1;
  double uneven = std::ranges::count_if(
      group.stages, [&](const GpuStage& stage) { return stage.butterflies % line_fft.lanes != 0; });
  bool straddles = line_fft.lanes > simd_lanes && line_fft.lanes % simd_lanes != 0;
  return fitted.base * (straddles ? fitted.partial_simdgroup : 1) *
         std::pow(crowding, fitted.crowding) *
         std::pow(fitted.uneven_stages, uneven / group.stages.size()) *
         std::pow(fitted.lone_threadgroup, 1.0 / std::max(resident, 1));
}

double cost_of(const LineFft& line_fft, const Situation& situation, const Threadgroup& group,
               const GpuLimits& limits) {
  const auto& costs = gpu_point_costs;
  const auto& penalties = layout_penalties;
  double work = 0;
  for (const GpuStage& stage : group.stages) {
    // Lanes without a butterfly cost their turn, unless they fill simdgroups of their own.
    int seats = round_up(stage.butterflies, line_fft.lanes);
    double used =
        stage.across || line_fft.lanes >= 64 ? (seats + 2.0 * stage.butterflies) / 3 : seats;
    double exchange =
        costs.exchange * (group.splits ? 1 + costs.exchange_per_window * group.windows : 1);
    work += used * stage.radix *
            (butterfly_cost(stage.radix) +
             (stage.span > 1 ? costs.twiddle + exchange : costs.first_stage));
  }
  if (line_fft.in_halves) work = 2 * work + line_fft.points() * costs.staging;
  work += line_fft.points() * costs.staging * (group.staged_in + group.staged_out) *
          (line_fft.algorithm == rader ? costs.rader_staging : 1);
  work *= double(group.threads) / (line_fft.lines * line_fft.lanes);

  auto access = [&](bool across, bool staged, const GpuStage& stage, bool real) {
    int size = real && (across || !line_fft.packed) ? 4 : 8;
    if (across)
      return narrowness(
          std::max(size * line_fft.lines,
                   line_fft.lines >= situation.neighbours && situation.neighbours < 16 ? 128 : 0));
    int run = staged ? line_fft.lanes : std::min(line_fft.lanes, stage.butterflies);
    if (line_fft.points() <= 2 * run) return 1.0;
    return narrowness(size * run * 3 / 2) * (run % 4 == 0 ? 1 : penalties.unaligned_run);
  };
  double memory = costs.memory *
                  (line_fft.kind == complex_to_complex ? line_fft.length : line_fft.length / 2.0) *
                  (access(situation.in_across, group.staged_in, group.stages.front(),
                          line_fft.kind == from_real) +
                   access(situation.out_across, group.staged_out, group.stages.back(),
                          line_fft.kind == to_real)) /
                  2;

  // Memory that is written in part of a sector is read first.
  int written = 8 * (situation.out_across ? line_fft.lines
                     : line_fft.pruned()  ? group.stages[0].outputs
                                          : std::clamp(line_fft.lanes, 16, simd_lanes));
  if (situation.ragged ||
      (line_fft.kind == from_real && !situation.out_across && !situation.has_bank))
    memory *= 1 + penalties.partial_sector_bytes / written;

  // A core needs several threadgroups, so that one computes while another waits for memory.
  int resident = limits.registers / (group.threads * group.registers);
  double overlap =
      std::ranges::find_if(overlap_orders, [&](auto row) { return resident >= row.groups; })->order;
  double crowding = group.values > 16
                        ? 1 + (group.values - 16) * (situation.in_across ? penalties.crowded_across
                                                                         : penalties.crowded_along)
                    : group.values < 10 ? penalties.idle
                                        : 1;
  return std::pow(std::pow(memory, overlap) + std::pow(work * crowding, overlap), 1 / overlap) *
         correction(line_fft, group, resident, crowding, limits);
}

// Lines for a threadgroup of about 128 threads, with few left over.
int lines_along(int lanes, bool has_bank) {
  int best = 1;
  double least = INFINITY;
  for (int lines = 1; lines == 1 || lines * lanes <= group_threads.most; lines++) {
    int threads = round_up(lines * lanes, simd_lanes);
    double waste = double(threads) / (lines * lanes) +
                   layout_penalties.off_preferred_threads *
                       std::abs(std::log2(threads / double(has_bank ? group_threads.with_filterbank
                                                                    : group_threads.preferred)));
    if (waste < least) least = waste, best = lines;
  }
  return best;
}

}  // namespace

Threadgroup::Threadgroup(const LineFft& line_fft, const Situation& situation,
                         const GpuLimits& limits, bool choose_pads)
    : stages(stages_of(line_fft)),
      threads(round_up(line_fft.lines * line_fft.lanes, simd_lanes)),
      values(0) {
  bool spread = is_spread(line_fft, situation);
  staged_in = line_fft.algorithm == rader || (spread && !situation.in_across);
  staged_out = line_fft.algorithm == rader || (line_fft.packed && line_fft.kind == from_real) ||
               (spread && !situation.out_across);
  for (GpuStage& stage : stages) {
    stage.across = spread || situation.out_across;
    values = std::max<int>(values, ceil_div(stage.butterflies, line_fft.lanes) * stage.radix);
  }
  if (!staged_in && line_fft.radices.size() > 1) stages.front().across = situation.in_across;
  if (staged_in) values = std::max<int>(values, ceil_div(line_fft.points(), line_fft.lanes));
  registers =
      std::max(spare_registers.least_in_all,
               2 * values + (values > 16 || (line_fft.algorithm != stockham && threads <= 128)
                                 ? spare_registers.crowded
                                 : spare_registers.usual));
  int most = line_fft.radices.size() > 1
                 ? stages[0].butterflies * (stages[0].outputs + 1) + line_fft.size / 16 + 16
                 : 0;
  int waiting_bytes = line_fft.in_halves ? 8 * values * threads : 0;
  // A second threadgroup on a core is worth a few spills.
  if (int halved = limits.registers / 2 / threads;
      limits.is_tuned && halved < registers && halved >= 2 * values + spare_registers.with_spills)
    registers = halved;
  // The half that waits leaves no room for another threadgroup.
  if (line_fft.in_halves) registers = std::max(registers, limits.registers / threads);

  power_pitch = situation.has_bank ? (line_fft.length / 2 + 1) * (line_fft.kind == from_real) +
                                         line_fft.length * (line_fft.kind != from_real)
                                   : 0;
  if (situation.has_bank) power_pitch |= 1;
  int power_bytes = 4 * line_fft.lines * power_pitch;
  int room = limits.threadgroup_bytes - power_bytes - waiting_bytes;
  staged_pitch = line_fft.lines == 1 ? line_fft.points() : line_fft.points() | 1;
  splits = 8 * line_fft.lines * most > room;
  windows = splits ? ceil_div(4 * line_fft.lines * most, std::max(room, 4)) : 1;
  int pitch = choose_pads ? 0 : most;
  for (size_t s = 0; choose_pads && s + 1 < stages.size(); s++) {
    if (s + 1 == line_fft.radices.size()) continue;
    choose_layout(line_fft, stages[s], stages[s + 1], splits ? 32 : 16, most);
    pitch = std::max(pitch, stages[s].pitch);
  }
  window_slots = ceil_div(line_fft.lines * pitch, windows);
  powers = std::max(window_slots * (splits ? 1 : 2),
                    staged_in || staged_out ? 2 * line_fft.lines * staged_pitch : 0);
  waiting = ceil_div(powers, 2);
  bytes = round_up(8 * waiting + power_bytes + waiting_bytes, 16);
}

void Gpu::describe(std::string& key) const {
  append(key, "gpu", limits_.max_threads, limits_.threadgroup_bytes, limits_.registers,
         limits_.is_tuned);
}

void Gpu::schedule(LineFft& best, const Situation& situation) const {
  LineFft line_fft = best;
  bool across = situation.in_across || situation.out_across;
  for (const std::vector<int>& radices : radix_choices(line_fft.size, 32)) {
    line_fft.radices = radices;
    std::set<int> lane_choices;
    for (const GpuStage& stage : stages_of(line_fft)) {
      for (int rounds = 1; rounds * stage.radix <= gpu_tuning.most_thread_points; rounds++)
        lane_choices.insert(ceil_div(stage.butterflies, rounds));
    }
    if (radices.size() == 1) lane_choices.insert({line_fft.size <= 4 ? 2 : 4});
    for (int lanes : lane_choices) {
      line_fft.lanes = lanes;
      int along = line_fft.in_halves ? 1 : lines_along(lanes, situation.has_bank);
      int wide = std::max<int>({situation.neighbours, int(power_below(along)),
                                situation.ragged                 ? 2 * simd_lanes
                                : is_spread(line_fft, situation) ? simd_lanes
                                                                 : 1});
      for (int lines : {across || is_spread(line_fft, situation) ? wide : along, wide / 2, wide / 4,
                        wide / 8, 1}) {
        if (lines < 1 || lines * lanes > limits_.max_threads) continue;
        line_fft.lines = lines;
        Threadgroup group(line_fft, situation, limits_, false);
        int fewest_registers =
            limits_.is_tuned ? 2 * group.values + spare_registers.tight : group.registers;
        if (group.values > gpu_tuning.most_thread_points ||
            group.threads * fewest_registers > limits_.registers ||
            group.bytes > limits_.threadgroup_bytes || group.windows > 3)
          continue;
        line_fft.cost = cost_of(line_fft, situation, group, limits_);
        if (line_fft.cost < best.cost) best = line_fft;
        if (!across) break;
      }
    }
  }
}

}  // namespace mk::fft
