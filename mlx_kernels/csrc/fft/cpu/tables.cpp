#include "csrc/fft/cpu/tables.h"

#include <complex>
#include <numbers>

#include "csrc/fft/cpu/transform.h"
#include "csrc/runtime/arithmetic.h"
#include "csrc/runtime/cache.h"

namespace mk::fft {

namespace {

using Value = std::complex<float>;
using Values = std::vector<Value>;

// exp(-2 pi i k / n) as a product of two, since millions of sines would take long.
class RootTable {
 public:
  explicit RootTable(int64_t n) : n_(n), shift_(log2_of(power_above(n)) / 2) {
    auto root = [&](int64_t k) { return std::polar(1.0, -2 * std::numbers::pi * k / n); };
    for (int64_t k = 0; k < 1 << shift_; k++) fine_.push_back(root(k));
    for (int64_t k = 0; k < n; k += 1 << shift_) coarse_.push_back(root(k));
  }

  Value operator()(int64_t k) const {
    k %= n_;
    return Value(coarse_[k >> shift_] * fine_[k & (fine_.size() - 1)]);
  }

 private:
  int64_t n_;
  int shift_;
  std::vector<std::complex<double>> fine_, coarse_;
};

int append(Floats& table, const Values& values) {
  int offset = table.size() / 2;
  auto* floats = reinterpret_cast<const float*>(values.data());
  table.insert(table.end(), floats, floats + 2 * values.size());
  return offset;
}

template <typename Function>
Values tabulate(int64_t count, Function function) {
  Values values(count);
  for (int64_t i = 0; i < count; i++) values[i] = function(i);
  return values;
}

// Divided by the length, for the inverse transform that follows it.
Values filter_spectrum(const Values& filter) {
  Job job;
  job.n = filter.size();
  job.in = job.out = end_of(Element::c64, job.n, 1);
  job.scale = 1.0 / job.n;
  finish_batch(job);
  Values spectrum(job.n);
  CpuTransform(job).run({filter.data(), spectrum.data()});
  return spectrum;
}

Values chirp_of(int n) {
  return tabulate(n, [roots = RootTable(2 * int64_t(n))](int64_t j) { return roots(j * j); });
}

Values chirp_filter(int n, int inputs, int outputs, int size) {
  Values chirp = chirp_of(n);
  Values filter(size);
  for (int j = 0; j < outputs; j++) filter[j] = conj(chirp[j]);
  for (int j = 1; j < inputs; j++) filter[size - j] = conj(chirp[j]);
  return filter_spectrum(filter);
}

std::vector<int> powers_of_a_generator(int prime) {
  for (int generator = 2;; generator++) {
    std::vector<int> powers = {1};
    for (int next; (next = powers.back() * generator % prime) != 1;) powers.push_back(next);
    if (int(powers.size()) == prime - 1) return powers;
  }
}

}  // namespace

LineFftTable::LineFftTable(const LineFft& line_fft) : values(2) {
  int points = line_fft.points();
  if (line_fft.packed) pair_roots = append(values, tabulate(points, RootTable(line_fft.length)));
  if (line_fft.in_halves)
    half_roots =
        append(values, tabulate(line_fft.size / line_fft.radices.back(), RootTable(points)));
  if (line_fft.algorithm == bluestein) {
    chirp = append(values, chirp_of(points));
    filter = append(values, chirp_filter(points, points, line_fft.outputs(), line_fft.size));
  } else if (line_fft.algorithm == rader) {
    std::vector<int> powers = powers_of_a_generator(points);
    RootTable roots(points);
    Values spectrum = filter_spectrum(tabulate(
        line_fft.size, [&](int t) { return roots(powers[(line_fft.size - t) % line_fft.size]); }));
    // These are Gauss sums, whose sizes are known exactly.
    for (Value& value : spectrum)
      value *= std::sqrt(points) / line_fft.size / abs(std::complex<double>(value));
    spectrum[0] = -1.0 / line_fft.size;
    filter = append(values, spectrum);
    order = values.size() / 2;
    values.insert(values.end(), powers.begin(), powers.end());
  }
}

int LineFftTable::add_stage(int radix, int span, int kept, int period) {
  if (span == 1) return 0;
  RootTable roots(int64_t(span) / kept * period * radix);
  return append(values, tabulate((radix - 1) * span, [&](int i) {
                  int k = i % span;
                  return roots((i / span + 1) * (k % kept + k / kept * period));
                }));
}

Floats roots_by_butterfly(int radix, int span, const std::vector<int>& bins) {
  Floats values;
  RootTable roots(int64_t(span) * radix);
  append(values, tabulate((radix - 1) * bins.size(), [&](int i) {
           return roots((i % (radix - 1) + 1) * bins[i / (radix - 1)]);
         }));
  return values;
}

int LineFftTable::add_matrix(int radix, int multiple) {
  int pitch = round_up(radix / 2, multiple);
  return append(values, tabulate(radix / 2 * pitch, [&, roots = RootTable(radix)](int i) {
                  return roots((i / pitch + 1) * (i % pitch + 1));
                }));
}

std::string table_key(const char* table, const Job& job, const Tree& tree) {
  std::string key = table;
  mk::append(key, job.n, job.kind, job.in.layout, tree.chirped);
  for (size_t i = 0; tree.chirped && i < tree.line_ffts.size(); i++)
    mk::append(key, tree.line_ffts[i].length);
  return key;
}

Floats cosine_roots(int n) {
  Floats table;
  append(table, tabulate(n / 2 + 1, RootTable(4 * int64_t(n))));
  return table;
}

Floats weights_of(const Job& job, const Tree& tree) {
  Floats table;
  if (job.in.layout == folded_real) {
    Values weights = tree.chirped ? chirp_of(job.n) : Values(job.n, 1);
    RootTable roots(32 * int64_t(job.n));
    for (int64_t p = 0; p < job.n; p++) weights[p] *= roots(8 * p + 1);
    append(table, weights);
  } else if (tree.chirped) {
    append(table, chirp_of(job.n));
  } else if (job.in.layout == split_real) {
    // Twisted by a quarter turn, a complex circular convolution is a real one of twice the length
    // that changes sign where it wraps.
    append(table, tabulate(job.n, [roots = RootTable(4 * int64_t(job.n))](int p) {
             return conj(roots(p));
           }));
  }
  if (!table.empty()) append(table, Values(16));
  return table;
}

Floats filter_of(const Job& job, const Tree& tree) {
  if (!tree.chirped) return {};
  int half = job.n / 2 + 1;
  Values spectrum = chirp_filter(job.n, job.kind == to_real ? half : job.n,
                                 job.kind == from_real ? half : job.n, tree.size);
  int n1 = tree.line_ffts[0].length, n3 = tree.line_ffts.back().length, n2 = tree.size / n1 / n3;
  Floats table(2 * size_t(tree.size));
  auto* ordered = reinterpret_cast<Value*>(table.data());
  // In strips, so that the transposition stays in the cache.
  for (int strip = 0; strip < n3; strip += 8) {
    for (int row = 0; row < n1 * n2; row++) {
      int to = (row % n1 * n2 + row / n1) * n3;
      for (int k = strip; k < std::min(strip + 8, n3); k++)
        ordered[to + k] = spectrum[row + n1 * n2 * k];
    }
  }
  return table;
}

}  // namespace mk::fft
