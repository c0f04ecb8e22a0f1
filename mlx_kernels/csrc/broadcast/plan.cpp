#include "csrc/broadcast/plan.h"

#include "csrc/runtime/arithmetic.h"

namespace mk::sum_to {

// Chosen by timing the gradients of broadcast operands on an H100.
constexpr struct {
  int threads = 256, terms_per_thread = 128, loads = 8;
  int few_terms = 16, some_terms = 1024;
  int outputs_across = 64, outputs_of_some_terms = 8;  // in a threadgroup
} tuning;

// Every round is the same kernel, summing the shares that the round before it left.
void add_sum(Plan& plan, Problem problem, Binding a, Binding b, const GpuLimits& limits) {
  constexpr int threads = tuning.threads, loads = tuning.loads;
  for (;;) {
    // With few terms a thread has whole sums to itself, and several if that keeps its loads busy.
    bool few = problem.terms <= tuning.few_terms && problem.across_outputs();
    int tile = few                                  ? threads
               : problem.across_outputs()           ? tuning.outputs_across
               : problem.terms <= tuning.some_terms ? tuning.outputs_of_some_terms
                                                    : 1;
    int batch = few ? std::clamp<int>(problem.terms, 1, loads) : loads, repeats = loads / batch;
    Header header = {problem.outputs, problem.terms,  threads / tile * tuning.terms_per_thread, 0,
                     problem.rows,    problem.columns};
    int64_t shares = std::max<int64_t>(1, ceil_div(header.terms, header.share));
    Binding out = {Source::output, 0, Access::create, problem.out};
    if (shares > 1) {
      out = {Source::scratch, int(plan.scratch.size()), Access::create, Element::f32};
      plan.scratch.push_back({Element::f32, shares * header.outputs});
    }

    Launch launch{"metal/broadcast/sum.h", "sum_to::sum"};
    launch.config.type("A", a.element)
        .type("B", b.element)
        .type("Out", out.element)
        .type("Index", std::max<int64_t>(header.terms, 1) * header.outputs < 1 << 30 ? Element::u32
                                                                                     : Element::u64)
        .flag("product", problem.product)
        .flag("blocked", problem.ragged())
        .number("outputs", tile)
        .number("batch", batch)
        .number("repeats", repeats)
        .number("kept_rank", problem.kept.size())
        .number("summed_rank", problem.summed.size());
    launch.threads = threads;
    launch.threadgroup_bytes = threads * sizeof(float);
    launch.bind({a, b, out});
    launch.params_type =
        "sum_to::Params<" + std::to_string(problem.kept.size() + problem.summed.size()) + ">";
    int64_t groups = shares * ceil_div(header.outputs, tile * repeats);
    add_launches(plan, launch, groups,
                 std::min(header.share, header.terms + 1) * tile * repeats * memory_work, limits,
                 [&](Launch& part, int64_t first_group) {
                   header.first_group = first_group;
                   part.add_params(header);
                   for (const Dim& dim : problem.kept) part.add_params(dim);
                   for (const Dim& dim : problem.summed) part.add_params(dim);
                 });
    if (shares == 1) return;

    a = b = {out.source, out.index, Access::read, out.element};
    problem = sum_of_shares(shares, header.outputs, problem.out);
  }
}

}  // namespace mk::sum_to
