#include "fft/cpu_plan.h"

#include <numeric>

#include "runtime/arithmetic.h"
#include "runtime/cache.h"

namespace mk::fft {

namespace {

SharedValues<Floats>& shared_tables() {
  static auto* tables = new SharedValues<Floats>;
  return *tables;
}

}  // namespace

void Cpu::describe(std::string& key) const {
  append(key, "cpu", selected_isa());
}

// Costs are in vector instructions, as if each vector had one line.
void Cpu::schedule(Core& core, const Situation& situation) const {
  // A butterfly's values should about fit the registers.
  int most = selected_isa() == Isa::avx512 ? 16 : 8;
  int transforms = core.algorithm == stockham ? 1 : 2;
  double work = INFINITY;
  for (const std::vector<int>& radices : radix_choices(core.size, most)) {
    double sum = 0;
    for (size_t s = 0; s < radices.size(); s++) {
      double share = s > 0 && core.pruned() ? (radices[0] / 2 + 1.0) / radices[0] : 1;
      bool looped = radices[s] > largest_unrolled;
      double arithmetic = butterfly_cost(radices[s]) / (looped && s == 0 && core.pruned() ? 2 : 1);
      double spills = looped ? 8 : std::max(radices[s] - 8, 0) * 1.4;
      sum += share * (arithmetic + (s > 0 ? 12 : 8) + 16.0 / radices[s] + spills);
    }
    if (sum < work) work = sum, core.radices = radices;
  }
  // Buffers that outgrow a cache are fetched from the next.
  int points = core.size * (core.algorithm == convolution ? 2 : 1);
  double misses = points <= 256 ? 0 : points <= 2048 ? 8 : points <= 4096 ? 14 : 40;
  double moves = (situation.in_across ? 10 : 24) + (situation.out_across ? 10 : 24);
  core.cost = core.size * transforms * (work + misses + 8 * (transforms - 1)) +
              core.points() * (moves + (core.kind != complex_to_complex ? 12 : 0)) + 1500;
}

int64_t Cpu::charged(int64_t count) const {
  return round_up(count, tile_lines);
}

// The twiddles, and memory if a core's own cache cannot hold it.
double Cpu::scratch_cost(int64_t points) const {
  return points <= 1 << 16 ? 30 : points <= 1 << 20 ? 55 : 100;
}

std::shared_ptr<const CpuPlan> CpuPlan::of(const Job& job) {
  static auto* plans = new Cache<CpuPlan>(256, 256 << 20);
  std::string key;
  // Larger batches fill their vectors, near enough.
  append(key, selected_isa(), job.purpose, job.kind, job.n, job.in.layout, job.in_across(),
         job.out_across(), job.out.dense, job.batch[0].extent >= 8, job.bank.bins > 0,
         job.fixed_lengths, batch_class(job));
  return plans->get(key, [&] { return CpuPlan(job); }, &CpuPlan::bytes);
}

CpuPlan::CpuPlan(const Job& job)
    : tree(choose_tree(job, Cpu())),
      weights(shared_tables().get(table_key("weights", job, tree),
                                  [&] { return weights_of(job, tree); })),
      filter(shared_tables().get(table_key("filter", job, tree),
                                 [&] { return filter_of(job, tree); })) {
  for (const Pass& pass : passes_of(job, tree)) cores.push_back(prepare(pass.core));
}

size_t CpuPlan::bytes() const {
  size_t words = weights->size() + filter->size();
  for (const Floats& table : tables_) words += table.size();
  for (const auto& slots : slots_) words += slots.size();
  return 4 * words;
}

CpuCore CpuPlan::prepare(const Core& core) {
  CpuCore c = {core.kind, core.algorithm, core.length,   core.points(),           core.outputs(),
               core.size, core.packed,    core.pruned(), int(core.radices.size())};
  CoreTable constants(core);
  int roots[std::size(c.stages)], matrices[std::size(c.stages)], span = 1, stride = 1;
  for (int s = 0; s < c.stage_count; s++) {
    int radix = core.radices[s];
    c.stages[s] = {radix, span, stride};
    roots[s] = constants.add_stage(radix, span);
    matrices[s] = radix > largest_unrolled ? constants.add_matrix(radix, looped_outputs) : 0;
    span *= radix;
    stride = stride * radix | 1;
  }
  const float* table = tables_.emplace_back(std::move(constants.values)).data();
  for (int s = 0; s < c.stage_count; s++)
    c.stages[s].roots = table + 2 * roots[s], c.stages[s].matrix = table + 2 * matrices[s];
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
  auto of_points = [&](const std::vector<int>& of_stages) {
    std::vector<int>& slots = slots_.emplace_back(c.points + 1, stride);
    for (int i = 0; i < std::min(c.points, c.size); i++)
      slots[core.algorithm == rader ? int(table[2 * constants.order + i]) : i] = of_stages[i];
    slots[c.points] = stride + 1;
    return slots.data();
  };
  c.first_slots = first.data(), c.last_slots = last.data();
  c.in_slots = of_points(core.algorithm == stockham ? first : last), c.out_slots = of_points(last);
  return c;
}

}  // namespace mk::fft
