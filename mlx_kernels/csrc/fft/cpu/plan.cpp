#include "csrc/fft/cpu/plan.h"

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cache.h"
#include "metal/fft/cosine.h"

namespace mk::fft {

namespace {

double cost_at(const CacheCost* table, int64_t points) {
  while (points > table->points) table++;
  return table->cost;
}

SharedValues<Floats>& shared_tables() {
  static auto* tables = new SharedValues<Floats>;
  return *tables;
}

}  // namespace

void Cpu::describe(std::string& key) const {
  append(key, "cpu", longest(true));
}

int Cpu::longest(bool is_one_of_many) const {
  int point_bytes = selected_isa() == Isa::avx512 ? 128 : selected_isa() == Isa::avx2 ? 64 : 32;
  return is_one_of_many ? cpu_tuning.most_line_bytes / point_bytes : cpu_tuning.longest_line;
}

void Cpu::schedule(LineFft& line_fft, const Situation& situation) const {
  const auto& costs = cpu_point_costs;
  int transforms = line_fft.algorithm == stockham ? 1 : 2;
  double work = INFINITY;
  for (const std::vector<int>& radices : radix_choices(line_fft.size, largest_unrolled)) {
    double sum = 0;
    for (size_t s = 0; s < radices.size(); s++) {
      double share = s > 0 && line_fft.pruned() ? (radices[0] / 2 + 1.0) / radices[0] : 1;
      bool looped = radices[s] > largest_unrolled;
      double arithmetic =
          butterfly_cost(radices[s]) / (looped && s == 0 && line_fft.pruned() ? 2 : 1);
      double spills = looped ? costs.looped_spills : std::max(radices[s] - 8, 0) * costs.spill;
      sum += share * (arithmetic + (s > 0 ? costs.later_stage : costs.first_stage) +
                      costs.butterfly_setup / radices[s] + spills);
    }
    if (sum < work) work = sum, line_fft.radices = radices;
  }
  int points = line_fft.size * (line_fft.algorithm == convolution ? 2 : 1);
  double misses = cost_at(line_buffer_costs, points);
  double moves = (situation.in_across ? costs.move_across : costs.move_along) +
                 (situation.out_across ? costs.move_across : costs.move_along);
  line_fft.cost =
      line_fft.size * transforms * (work + misses + costs.second_transform * (transforms - 1)) +
      line_fft.points() * (moves + (line_fft.kind != complex_to_complex ? costs.real_line : 0)) +
      costs.line;
}

int64_t Cpu::charged(int64_t count) const {
  return round_up(count, tile_lines);
}

double Cpu::scratch_cost(int64_t points) const {
  return cost_at(scratch_costs, points);
}

std::shared_ptr<const CpuPlan> CpuPlan::of(const Job& job) {
  static auto* plans = new Cache<CpuPlan>(256, 256 << 20);
  std::string key;
  // Larger batches fill their vectors, near enough.
  append(key, job.purpose, job.kind, job.n, job.in.layout, job.in.cosine, job.in_across(),
         job.out_across(), job.out.dense, job.batch[0].extent >= 8, job.bank.bins > 0,
         job.fixed_lengths, batch_class(job), selected_isa());
  return plans->get(key, [&] { return CpuPlan(job); }, &CpuPlan::bytes);
}

CpuPlan::CpuPlan(const Job& job)
    : tree(choose_tree(job, Cpu())),
      weights(shared_tables().get(table_key("weights", job, tree),
                                  [&] { return weights_of(job, tree); })),
      filter(shared_tables().get(table_key("filter", job, tree),
                                 [&] { return filter_of(job, tree); })) {
  for (const Pass& pass : passes_of(job, tree)) line_ffts.push_back(prepare(pass.line_fft));
  if (!job.in.cosine || line_ffts.size() > 1) return;
  CpuLineFft& line_fft = line_ffts[0];
  line_fft.in_cells = cosine_cells(job.in, line_fft, line_fft.in_slots);
  line_fft.out_cells = cosine_cells(job.out, line_fft, line_fft.out_slots);
  if (job.kind != complex_to_complex)
    line_fft.cosine_roots = tables_.emplace_back(cosine_roots(job.n)).data();
}

const int* CpuPlan::cosine_cells(const End& end, const CpuLineFft& line_fft, const int* slots) {
  int n = line_fft.length;
  std::vector<int>& cells = slots_.emplace_back(end.cosine_length(n));
  for (int p = 0; p < n; p++) {
    if (end.layout == folded_real) {
      cells[2 * p] = 2 * slots[p], cells[folded_sample(p, n)] = 2 * slots[p] + 1;
    } else if (end.layout == hermitian) {
      cells[p] = 2 * p <= n ? 2 * slots[p] : 2 * slots[n - p] + 1;
    } else {
      cells[cosine_sample(p, n)] = line_fft.packed ? 2 * slots[p / 2] + p % 2 : 2 * slots[p];
    }
  }
  return cells.data();
}

size_t CpuPlan::bytes() const {
  size_t words = weights->size() + filter->size();
  for (const Floats& table : tables_) words += table.size();
  for (const auto& slots : slots_) words += slots.size();
  return 4 * words;
}

CpuLineFft CpuPlan::prepare(const LineFft& line_fft) {
  CpuLineFft c = {line_fft.kind,     line_fft.algorithm, line_fft.length,
                  line_fft.points(), line_fft.outputs(), line_fft.size,
                  line_fft.packed,   line_fft.pruned(),  int(line_fft.radices.size())};
  LineFftTable constants(line_fft);
  int matrices[std::size(c.stages)], stride = 1;
  for (int s = 0; s < c.stage_count; s++) {
    int radix = line_fft.radices[s];
    c.stages[s] = {radix, stride};
    matrices[s] = radix > largest_unrolled ? constants.add_matrix(radix, looped_outputs) : 0;
    stride = stride * radix | 1;
  }
  const float* table = tables_.emplace_back(std::move(constants.values)).data();
  for (int s = 0; s < c.stage_count; s++) c.stages[s].matrix = table + 2 * matrices[s];
  c.pair_roots = table + 2 * constants.pair_roots;
  c.chirp = table + 2 * constants.chirp;
  c.filter = table + 2 * constants.filter;

  // Two spare slots follow: for Rader's point 0, and for a real line's last bin.
  c.slots = stride + 2;
  std::vector<int>&first = slots_.emplace_back(c.size), &last = slots_.emplace_back(c.size);
  for (int i = 0; i < c.size; i++) {
    for (int s = 0, up = i, down = i; s < c.stage_count; s++) {
      const CpuStage &low = c.stages[s], &high = c.stages[c.stage_count - 1 - s];
      last[i] += up % low.radix * low.stride, up /= low.radix;
      first[i] += down % high.radix * high.stride, down /= high.radix;
    }
  }
  int period = c.stages[0].radix, kept = c.pruned ? period / 2 + 1 : period;
  for (int s = 1, span = period; s < c.stage_count; span *= c.stages[s++].radix) {
    std::vector<int> bins;
    for (int k = 0; k < span; k++) {
      if (k % period < kept) bins.push_back(k);
    }
    CpuStage& stage = c.stages[s];
    stage.count = bins.size();
    stage.roots = tables_.emplace_back(roots_by_butterfly(stage.radix, span, bins)).data();
    for (int& bin : bins) bin = last[bin];
    stage.slots = slots_.emplace_back(std::move(bins)).data();
  }
  auto of_points = [&](const std::vector<int>& of_stages) {
    std::vector<int>& slots = slots_.emplace_back(c.points + 1, stride);
    for (int i = 0; i < std::min(c.points, c.size); i++)
      slots[line_fft.algorithm == rader ? int(table[2 * constants.order + i]) : i] = of_stages[i];
    slots[c.points] = stride + 1;
    return slots.data();
  };
  c.first_slots = first.data(), c.last_slots = last.data();
  c.in_slots = of_points(line_fft.algorithm == stockham ? first : last),
  c.out_slots = of_points(last);
  return c;
}

}  // namespace mk::fft
