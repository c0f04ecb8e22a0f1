#include "csrc/select/plan.h"

#include <cmath>

#include "csrc/runtime/arithmetic.h"
#include "csrc/select/tuning.h"

namespace mk::selection {

namespace {

constexpr int register_threads = 128, split_threads = 256, split_digit_bits = 8;
constexpr int scan_words = 2 * simd_lanes;

constexpr int words_of_histogram(int digit_bits) {
  return scan_words + (1 << digit_bits) + 1;
}

class Planner {
 public:
  Planner(const Problem& problem, const GpuLimits& limits)
      : p_(problem),
        limits_(limits),
        header_(problem.header),
        kind_(problem.settings.kind),
        bits_(Element(int(Element::u8) + log2_of(problem.bytes()))),
        key_(problem.bytes() == 8 ? Element::u64 : Element::u32) {}

  Plan plan() {
    Binding out = output(0, kind_ == kind_quantile       ? real_element(p_.element)
                            : kind_ == kind_argpartition ? Element::u32
                                                         : bits_);
    if (kind_ == kind_top) {
      if (add_by_turns(out) || add_by_runs(out)) return plan_;
      Entries chosen = new_entries();
      add_selection({chosen[0], chosen[1], chosen[1], chosen[1]});
      add_sort(chosen, {out, output(1, Element::u32)});
    } else if (p_.settings.detailed) {
      add_selection({out, output(1, bits_), output(2, bits_), output(3, Element::f32)});
    } else {
      add_selection({out, out, out, out});
    }
    return plan_;
  }

 private:
  // Keys or values, and their indices.
  using Entries = std::array<Binding, 2>;

  static Binding output(int index, Element element) {
    return {Source::output, index, Access::create, element};
  }
  static Binding with_access(Binding binding, Access access) {
    return binding.access = access, binding;
  }

  Binding scratch(Element element, int64_t size) {
    plan_.scratch.push_back({element, size});
    return {Source::scratch, int(plan_.scratch.size()) - 1, Access::create, element};
  }

  Entries new_entries() {
    int64_t size = header_.rows * p_.settings.count;
    return {scratch(key_, size), scratch(Element::u32, size)};
  }

  // With what metal/select/row.h reads.
  Launch start_launch(const char* file, const char* kernel, int threads, int run, Element second,
                      Element out) const {
    Launch launch{std::string("metal/select/") + file + ".h", std::string("selection::") + kernel};
    launch.config.type("T", p_.element == Element::boolean ? Element::u8 : p_.element)
        .type("Bits", bits_)
        .type("Key", key_)
        .type("Second", second)
        .type("Out", out)
        .type("Index", header_.rows < 1ll << 32 ? Element::u32 : Element::u64)
        .flag("is_signed", p_.is_signed())
        .number("fraction_bits", p_.fraction_bits())
        .number("kind", kind_)
        .number("rank", p_.dims.size())
        .number("row_rank", p_.row_rank)
        .number("run", run);
    launch.bind({{Source::input, 0, Access::read, bits_}});
    launch.threads = threads;
    launch.params_type = "selection::Params<" + std::to_string(p_.dims.size()) + ">";
    return launch;
  }

  void add(const Launch& launch, int64_t groups, int64_t values_per_group) {
    add_launches(plan_, launch, groups, 4 * values_per_group * memory_work, limits_,
                 [&](Launch& part, int64_t first_group) {
                   header_.first_group = first_group;
                   part.add_params(header_);
                   for (const Dim& dim : p_.dims) part.add_params(dim);
                 });
  }

  // The most neighbours that load as one aligned vector.
  int vector_width(int run) const {
    if (p_.row_rank > 1 || p_.dims[0].stride != 1) return 1;
    int64_t bits = (max_alignment | p_.misalignment) / p_.bytes() | header_.length | run;
    for (size_t d = 1; d < p_.dims.size(); d++)
      bits |= p_.dims[d].extent > 1 ? p_.dims[d].stride : 0;
    return power_dividing(bits);
  }

  int longest_run() const { return gpu_tuning.longest_run * 4 / info(key_).bytes; }
  bool fits_in_registers() const { return int64_t(header_.length) <= simd_lanes * longest_run(); }

  // How a row is spread over registers. With few rows, more lanes take each.
  struct Lanes {
    int team, run;
  };
  Lanes lanes_of_row(int usual_run) const {
    int64_t length = header_.length;
    int64_t wanted = std::max(ceil_div(length, usual_run), limits_.cores * 128 / header_.rows);
    int team = std::min<int64_t>(power_above(std::min(wanted, length)), simd_lanes);
    return {team, int(power_above(ceil_div(length, team)))};
  }

  void add_in_registers(Launch launch, Lanes lanes) {
    launch.registers = std::max(64, 4 * lanes.run);
    add(launch, ceil_div(header_.rows * lanes.team, launch.threads), launch.threads * lanes.run);
  }

  // These two return whether their way suits the problem. See their files in metal/select/.
  bool add_by_turns(Binding out) {
    int most = int64_t(header_.length) < by_runs_tuning.shortest_row
                   ? by_turns_tuning.most_of_shortest_rows
                   : by_turns_tuning.most_chosen;
    if (!fits_in_registers() || p_.settings.count > most) return false;
    Lanes lanes = lanes_of_row(longest_run());
    Launch launch = start_launch("by_turns", "by_turns", register_threads, lanes.run, bits_, bits_);
    launch.config.number("team", lanes.team)
        .number("width", vector_width(lanes.run))
        .flag("has_where", false)
        .flag("is_last", true);
    launch.bind({out, output(1, Element::u32)});
    add_in_registers(launch, lanes);
    return true;
  }

  bool add_by_runs(Binding out) {
    const auto& tuning = by_runs_tuning;
    int64_t length = header_.length, count = p_.settings.count;
    int run = tuning.run, digit_bits = tuning.digit_bits;
    int span =
        std::clamp<int64_t>(power_above(std::sqrt(length / count / 2)), run, run * simd_lanes);
    int histogram_words = round_up(words_of_histogram(digit_bits), 4);
    int most_chosen = std::max<int>(power_above(count), 64);
    int64_t bytes = 4 * (histogram_words + 2 * most_chosen +
                         power_above(std::max(ceil_div(length, span), count * span)));
    // With few rows, only a few cores would be reading.
    int64_t longest = tuning.longest_lone_row * std::min<int64_t>(header_.rows, limits_.cores);
    if (key_ != Element::u32 || count > tuning.most_chosen || length < tuning.shortest_row ||
        length > longest || 2 * count * span > length || bytes > limits_.threadgroup_bytes)
      return false;

    int batch = tuning.batch;
    int64_t wanted = std::max<int64_t>(length / run / tuning.most_rounds,
                                       limits_.cores * tuning.threads_per_core / header_.rows);
    int threads =
        std::clamp<int64_t>(power_below(std::min(wanted, length / run / batch)), simd_lanes,
                            power_below(std::min(limits_.max_threads, tuning.most_threads)));
    Launch launch = start_launch("by_runs", "by_runs", threads, run, bits_, bits_);
    launch.config.number("team", threads)
        .number("width", vector_width(run))
        .number("digit_bits", digit_bits)
        .number("span", span)
        .number("batch", batch)
        .number("histogram_words", histogram_words)
        .number("most_chosen", most_chosen)
        .flag("has_where", false)
        .flag("split", false)
        .flag("is_last", true);
    launch.bind({out, output(1, Element::u32)});
    launch.threadgroup_bytes = bytes;
    add(launch, header_.rows, length);
    return true;
  }

  void add_selection(std::array<Binding, 4> outputs) {
    int64_t length = header_.length, rows = header_.rows;
    auto start = [&](const char* kernel, int threads, int team, int run, int digit_bits,
                     Binding records) {
      bool has_second = p_.has_where || kind_ == kind_keep_mass;
      Element second = has_second ? p_.second : bits_;
      Launch launch = start_launch("select", kernel, threads, run, second, outputs[0].element);
      launch.config.type("Detail", outputs[1].element)
          .type("Fraction", outputs[3].element)
          .type("Record", records.element)
          .number("team", team)
          .number("width", vector_width(run))
          .number("digit_bits", digit_bits)
          .flag("has_where", p_.has_where)
          .flag("detailed", p_.settings.detailed)
          .flag("split", header_.splits > 1);
      launch.bind({{Source::input, has_second, Access::read, second},
                   outputs[0],
                   outputs[1],
                   outputs[2],
                   outputs[3],
                   records});
      launch.threadgroup_bytes = round_up(4 * words_of_histogram(digit_bits), 16);
      return launch;
    };

    if (fits_in_registers()) {
      Lanes lanes = lanes_of_row(gpu_tuning.usual_run);
      return add_in_registers(
          start("in_registers", register_threads, lanes.team, lanes.run, 1, outputs[0]), lanes);
    }

    // Each split reads the histograms of all.
    int64_t splits =
        std::min({limits_.cores * gpu_tuning.groups_per_core * 2 / rows,
                  length / gpu_tuning.least_split_length, int64_t(std::sqrt(length) / 4)});
    if (splits < 4 || length < gpu_tuning.least_split_row) {
      auto [run, rounds] =
          length < gpu_tuning.least_long_row ? gpu_tuning.short_row : gpu_tuning.long_row;
      int threads = std::clamp<int64_t>(power_below(length / run / rounds), 128,
                                        power_below(limits_.max_threads));
      int bits = 8 * p_.bytes(), digit_bits = ceil_div(bits, ceil_div(bits, gpu_tuning.digit_bits));
      return add(start("in_threadgroup", threads, threads, run, digit_bits, outputs[0]), rows,
                 length);
    }

    int run = gpu_tuning.short_row.run;
    header_.split_length = round_up(ceil_div(length, splits), split_threads * run);
    header_.splits = ceil_div(length, header_.split_length);
    Binding records =
        scratch(Element::u32, rows * header_.splits * (record_words + 2 * (split_threads + 1)));
    for (header_.stage = 0; int(header_.stage) <= p_.bytes() + (kind_ == kind_quantile);
         header_.stage++) {
      add(start("in_splits", split_threads, split_threads, run, split_digit_bits, records),
          rows * header_.splits, header_.split_length);
      records.access = Access::update;
      for (Binding& binding : outputs) binding.access = Access::update;
    }
  }

  void add_sort(Entries from, Entries results) {
    int64_t count = p_.settings.count;
    int span = std::min<int64_t>(power_above(count), gpu_tuning.sorted_tile);
    int tile = std::max(span, 256),
        threads = std::min<int64_t>(tile, power_below(std::min(limits_.max_threads, 512)));
    std::optional<Entries> spare;
    for (int64_t sorted = span;; sorted *= 2) {
      bool is_first = sorted == span, is_last = sorted >= count;
      Entries to = is_last ? results : spare ? *spare : new_entries();
      Launch launch = start_launch("sort", is_first ? "sort_pieces" : "merge_pieces", threads,
                                   tile / threads, bits_, to[0].element);
      launch.config.number("span", span).flag("is_last", is_last);
      launch.bind(
          {with_access(from[0], Access::read), with_access(from[1], Access::read), to[0], to[1]});
      launch.threadgroup_bytes = is_first ? tile * (info(key_).bytes + 4) : 0;
      header_.run = sorted / 2;
      add(launch,
          is_first ? ceil_div(header_.rows * round_up(count, span), tile)
                   : header_.rows * ceil_div(count, threads),
          tile);
      if (is_last) return;
      spare = {with_access(from[0], Access::update), with_access(from[1], Access::update)};
      from = to;
    }
  }

  const Problem& p_;
  const GpuLimits& limits_;
  Header header_;
  Kind kind_;
  Element bits_, key_;
  Plan plan_;
};

}  // namespace

Plan plan(const Problem& problem, const GpuLimits& limits) {
  return Planner(problem, limits).plan();
}

}  // namespace mk::selection
