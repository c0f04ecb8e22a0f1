#include "csrc/fft/planning/tree.h"

#include <map>

#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cache.h"

namespace mk::fft {

namespace {

constexpr int widest_bundle = 16;
constexpr Situation columns = {true, true, widest_bundle, false};

Situation whole_lines(const Job& job) {
  bool across = job.in_across() || job.out_across();
  return {job.in_across(), job.out_across(),
          across ? int(power_above(std::min<int64_t>(job.batch[0].extent, widest_bundle))) : 1,
          job.bank.bins > 0, job.out_across() && job.out.samples.stride % 4 != 0};
}

// The last factor lies along the rows of scratch. A transform's result leaves them transposed, in
// runs as long as the first factor.
Situation rows(Kind kind, bool transposes, int bundle, int first) {
  if (bundle > 1) return columns;
  if (!transposes) return {false, false, 1, false};
  return {kind == to_real, kind != to_real, widest_bundle, false,
          kind == from_real || (kind != to_real && first % 4 != 0)};
}

int rows_after(const LineFft& first) {
  return first.kind == complex_to_complex ? first.length : first.length / 2 + 1;
}

class Search {
 public:
  Search(const Job& job, const Machine& machine)
      : job_(job),
        machine_(machine),
        bundle_(job.in_across() && !job.out.dense ? machine.bundle(job.batch[0].extent) : 1) {}

  // All that the result depends on.
  std::string key() const {
    std::string key;
    machine_.describe(key);
    Situation whole = whole_lines(job_);
    append(key, whole.in_across, whole.out_across, whole.neighbours, whole.has_bank, whole.ragged);
    append(key, job_.purpose, job_.kind, job_.n, job_.fixed_lengths, bundle_, waste(),
           has_many_lines());
    return key;
  }

  Tree run() {
    bool convolves = job_.purpose == Purpose::convolve;
    if (job_.fixed_lengths[0] == 0) {
      Situation whole = whole_lines(job_);
      whole.is_one_of_many = has_many_lines();
      whole.allows_halves = whole.is_one_of_many && machine_.takes_halves() &&
                            job_.purpose == Purpose::transform && job_.kind == complex_to_complex &&
                            !whole.has_bank && !whole.in_across && !whole.out_across;
      const LineFft& line_fft = best(job_.n, job_.kind, convolves, whole);
      offer({{line_fft}, job_.n, false, 1, line_fft.cost * waste()});
      if (job_.bank.bins > 0 || job_.purpose == Purpose::spectrum) return tree_;
    }
    divide(job_.n, job_.kind, convolves, false);
    if (is_smooth(job_.n)) return tree_;
    int outputs = job_.kind == complex_to_complex ? job_.n : job_.n / 2 + 1;
    for (int size : padded_lengths(job_.n + outputs - 1))
      divide(size, complex_to_complex, true, true);
    return tree_;
  }

 private:
  // How much more a lone pass is charged for than its lines.
  double waste() const { return double(machine_.charged(batch_class(job_))) / batch_class(job_); }

  // A filter's spectrum must be able to follow its convolution.
  bool has_many_lines() const {
    return job_.purpose == Purpose::spectrum || size_of(job_.batch) >= machine_.many_lines();
  }

  void offer(Tree tree) {
    if (tree.cost < tree_.cost) tree_ = std::move(tree);
  }

  const LineFft& best(int length, Kind kind, bool convolves, const Situation& situation) {
    auto [found, is_new] = line_ffts_.try_emplace({length, kind, convolves, situation});
    if (!is_new || length > 4 * machine_.longest(situation.is_one_of_many)) return found->second;
    for (LineFft& line_fft : line_fft_choices(length, kind, situation, machine_)) {
      if (convolves) line_fft.algorithm = convolution;
      machine_.schedule(line_fft, situation);
      if (line_fft.cost < found->second.cost) found->second = std::move(line_fft);
    }
    return found->second;
  }

  double side_by_side(int64_t lines) const {
    return machine_.charged(lines * bundle_) / double(bundle_);
  }

  void divide(int size, Kind kind, bool convolves, bool chirped) {
    std::vector<int> factors;
    for (int factor = 2; factor <= std::min(size / 2, machine_.longest()); factor++) {
      if (size % factor == 0) factors.push_back(factor);
    }
    bool transposes = !convolves && job_.purpose == Purpose::transform;
    // A convolution comes back through its columns.
    double visits = convolves ? 2 : 1;
    const int* fixed = job_.fixed_lengths;
    for (int n1 : factors) {
      if (fixed[0] && n1 != fixed[0]) continue;
      const LineFft& first = best(n1, kind, false, columns);
      if (std::isinf(first.cost)) continue;
      int rest = size / n1, row_count = rows_after(first);
      double scratch =
          double(row_count) * rest * machine_.scratch_cost(int64_t(row_count) * rest * bundle_);
      double cost = visits * (first.cost * side_by_side(rest) + scratch);
      if (cost >= tree_.cost) continue;
      Situation last_situation = rows(kind, transposes, bundle_, n1);
      if (!fixed[1]) {
        const LineFft& last = best(rest, complex_to_complex, convolves, last_situation);
        offer({{first, last}, size, chirped, bundle_, cost + last.cost * side_by_side(row_count)});
      }
      if (size < 1 << 14 || (fixed[0] && !fixed[1])) continue;
      for (int n2 : factors) {
        if (rest % n2 != 0 || n2 == rest || (fixed[1] && n2 != fixed[1])) continue;
        const LineFft& second = best(n2, complex_to_complex, false, columns);
        double both = cost + visits * (second.cost * side_by_side(rest / n2) * row_count + scratch);
        if (both >= tree_.cost) continue;
        const LineFft& last = best(rest / n2, complex_to_complex, convolves, last_situation);
        both += last.cost * side_by_side(row_count) * n2;
        if (both < tree_.cost) offer({{first, second, last}, size, chirped, bundle_, both});
      }
    }
  }

  const Job& job_;
  const Machine& machine_;
  int bundle_;
  Tree tree_;
  std::map<std::tuple<int, Kind, bool, Situation>, LineFft> line_ffts_;
};

// The same pass with its input and output exchanged.
Pass backwards(Pass pass) {
  std::swap(pass.in, pass.out);
  if (pass.twiddle) pass.twiddle = twiddle_in;
  return pass;
}

// The passes from scratch to scratch. With n = n1 n2 n3 it holds [n1][n2][n3].
std::vector<Pass> skeleton(const Job& job, const Tree& tree) {
  auto port = [&](int step, int inner_step, int outer_step) {
    return Port{end_of(Element::c64, tree.scratch(), tree.bundle),
                true,
                step,
                inner_step,
                outer_step,
                tree.size};
  };
  const std::vector<LineFft>& line_ffts = tree.line_ffts;
  if (line_ffts.size() == 1)
    return {{line_ffts[0], port(1, 0, 0), port(1, 0, 0), 1, 1, whole_lines(job)}};
  int n1 = line_ffts[0].length, rest = tree.size / n1, n3 = line_ffts.back().length, n2 = rest / n3;
  int row_count = rows_after(line_ffts[0]);
  std::vector<Pass> passes = {
      {line_ffts[0], port(rest, 1, 0), port(rest, 1, 0), rest, 1, columns, twiddle_out, tree.size}};
  if (line_ffts.size() == 3)
    passes.push_back({line_ffts[1], port(n3, 1, rest), port(n3, 1, rest), n3, row_count, columns,
                      twiddle_out, rest});
  bool transposes = job.purpose == Purpose::transform && !tree.chirped;
  passes.push_back({line_ffts.back(), port(1, rest, n3),
                    transposes ? port(n1 * n2, 1, n1) : port(1, rest, n3), row_count, n2,
                    rows(job.kind, transposes, tree.bundle, n1)});
  if (line_ffts.back().algorithm == convolution) {
    for (int i = line_ffts.size() - 2; i >= 0; i--) passes.push_back(backwards(passes[i]));
  } else if (job.kind == to_real) {
    std::ranges::reverse(passes);
    std::ranges::transform(passes, passes.begin(), backwards);
  }
  return passes;
}

}  // namespace

int Tree::scratch() const {
  return size / line_ffts[0].length * rows_after(line_ffts[0]);
}

Tree choose_tree(const Job& job, const Machine& machine) {
  // A search takes milliseconds, and a new batch size or signal length needs none.
  static auto* trees = new Cache<Tree>(1024);
  Search search(job, machine);
  Tree tree = *trees->get(search.key(), [&] { return search.run(); });
  if (std::isinf(tree.cost))
    throw std::runtime_error("[fft] This device has no plan for length " + std::to_string(job.n) +
                             ".");
  return tree;
}

std::vector<Pass> passes_of(const Job& job, const Tree& tree) {
  std::vector<Pass> passes = skeleton(job, tree);
  auto attach = [&](Port& port, const End& end) {
    port.end = end;
    port.is_scratch = false;
    port.limit = end.layout == hermitian ? job.n / 2 + 1 : job.n;
    port.limited = tree.chirped;
    port.weighted = tree.chirped || job.in.layout == split_real || job.in.layout == folded_real;
    if (end.layout == hermitian && !tree.chirped && passes.size() > 1)
      port.period = tree.line_ffts[0].length;
  };
  Pass &first = passes.front(), &last = passes.back();
  attach(first.in, job.in);
  attach(last.out, job.out);
  last.out.weighted &= job.purpose != Purpose::spectrum;
  first.edge = last.edge = job.edge;
  last.scale = job.scale;
  // A convolution leaves the conjugate of its result.
  if (tree.line_ffts.back().algorithm == convolution) last.out.end.conjugates ^= true;
  if (tree.line_ffts[0].kind == from_real && tree.line_ffts[0].packed) last.scale /= 2;
  if (tree.chirped && job.kind == to_real) {
    // The real part of half a spectrum's transform is half of the whole one's.
    first.edge /= 2;
    last.scale *= 2;
  }
  return passes;
}

}  // namespace mk::fft
