#include "fft/convolution.h"

#include "fft/cpu.h"
#include "fft/direction.h"
#include "fft/gpu_schedule.h"
#include "fft/plan.h"
#include "runtime/arithmetic.h"
#include "runtime/host_memory.h"

namespace mk::fft {

namespace {

struct Blocks {
  int points;
  int first;  // the first of a block's outputs that is right, and wanted
  int hop, count;
};

struct Extents {
  int64_t signal, filter, offset, outputs;
  int parts;       // samples in a point: real convolutions have two
  double filters;  // for each signal
};

// Sizes come from a short list, so that other lengths find their kernel compiled.
Blocks choose_blocks(const Extents& e, int comfortable) {
  int64_t whole = std::max(e.offset + e.outputs, e.signal + e.filter - 1 - e.offset);
  Blocks best = {};
  double least = INFINITY;
  for (int64_t power = 4; power <= 1 << 28; power *= 2) {
    for (int64_t points : {4 * power, 5 * power, 6 * power}) {
      int64_t samples = points * e.parts, hop = samples - e.filter + 1;
      if (hop < 1 || samples > 1 << 30) continue;
      Blocks blocks =
          e.offset >= 0 && samples >= whole
              ? Blocks{int(points), int(e.offset), 0, 1}
              : Blocks{int(points), int(e.filter - 1), int(hop), int(ceil_div(e.outputs, hop))};
      double each = points * (std::log2(points) + (points == 4 * power ? 4 : 6)) *
                        (points > comfortable ? 1.8 : 1) +
                    400;
      double cost = each * (blocks.count + e.filters / 2);
      if (cost < least) least = cost, best = blocks;
    }
  }
  return best;
}

int64_t distinct_rows(const View& view, int axis) {
  int64_t rows = 1;
  for (int back = 1; back <= int(view.shape.size()); back++) {
    if (back != -axis && view.strides.end()[-back] != 0) rows *= view.shape.end()[-back];
  }
  return rows;
}

// A spectrum is divided into passes as its convolution is.
void follow(Job& filter, const Tree& tree) {
  for (size_t i = 0; i + 1 < tree.cores.size(); i++) filter.fixed_lengths[i] = tree.cores[i].length;
}

}  // namespace

std::array<End, 2> Convolution::ends_of(const Views& inputs) const {
  std::array ends = {end_of(inputs[0], axis), end_of(inputs[1], axis)};
  if (Samples& reversed = ends[1].samples; correlates) {
    reversed.offset = (reversed.count - 1) * reversed.stride;
    reversed.stride = -reversed.stride;
    ends[1].conjugates = ends[1].element == Element::c64;
  }
  bool real = ends[0].element != Element::c64 && ends[1].element != Element::c64;
  int outputs = shape.end()[axis];
  for (End& end : ends) {
    end.samples.count = std::clamp(offset + outputs, 1, end.samples.count);
    end.layout = real ? split_real : plain;
  }
  return ends;
}

std::optional<DirectConvolution> Convolution::as_direct(const Views& inputs) const {
  std::array ends = ends_of(inputs);
  int f = ends[1].samples.count <= ends[0].samples.count, s = 1 - f;
  if (ends[f].samples.count > most_direct_taps) return std::nullopt;
  mx::Strides strides = row_major_strides(shape);
  Dims rows = {{1}};
  for (int back = 1; back <= int(shape.size()); back++) {
    if (back == -axis) continue;
    extend(rows,
           Dim{shape.end()[-back], stride_from_end(inputs[s].shape, inputs[s].strides, back),
               strides.end()[-back], stride_from_end(inputs[f].shape, inputs[f].strides, back)},
           &Dim::in_stride, &Dim::out_stride, &Dim::filter_stride);
  }
  return DirectConvolution{ends[s], ends[f], end_of(out, shape.end()[axis], strides.end()[axis]),
                           offset,  rows,    f};
}

Convolution::Jobs Convolution::jobs(const Views& inputs, int comfortable) const {
  std::array ends = ends_of(inputs);
  bool real = ends[0].layout == split_real;
  int outputs = shape.end()[axis];
  // The filter is the shorter one, or else the one with fewer rows.
  auto weight = [&](int i) {
    return std::pair(ends[i].samples.count, distinct_rows(inputs[i], axis));
  };
  int f = weight(1) <= weight(0), s = 1 - f;
  mx::Strides strides = row_major_strides(shape);
  double rows = double(shape[0]) * strides[0] / outputs;
  Blocks blocks = choose_blocks({ends[s].samples.count, ends[f].samples.count, offset, outputs,
                                 1 + real, weight(f).second / rows},
                                comfortable);

  Job signal = {Purpose::convolve, complex_to_complex, blocks.points, ends[s],
                end_of(out, outputs, strides.end()[axis])};
  Job filter = {Purpose::spectrum, complex_to_complex, blocks.points, ends[f],
                end_of(Element::c64, blocks.points, 1)};
  signal.framed = true;
  signal.scale = 1.0 / blocks.points;
  signal.out.layout = signal.in.layout;
  signal.in.samples.shift = offset - blocks.first;
  signal.out.samples.shift = -blocks.first;
  signal.out.samples.first = blocks.first;
  signal.in.samples.hop = signal.out.samples.hop = blocks.hop;
  add_batch(signal, {blocks.count, 0, 0, 0, 1});
  int64_t pitch = blocks.points;
  for (int back = 1; back <= int(shape.size()); back++) {
    if (back == -axis) continue;
    int64_t extent = shape.end()[-back],
            filter_stride = stride_from_end(inputs[f].shape, inputs[f].strides, back);
    add_batch(signal, {extent, stride_from_end(inputs[s].shape, inputs[s].strides, back),
                       strides.end()[-back], filter_stride ? pitch : 0});
    if (filter_stride == 0) continue;
    add_batch(filter, {extent, filter_stride, pitch});
    pitch *= extent;
  }
  finish_batch(signal);
  finish_batch(filter);
  return {signal, filter, f};
}

Plan Convolution::plan(const Views& inputs, const GpuLimits& limits) const {
  if (auto direct = as_direct(inputs)) return direct->plan(limits);
  auto [signal, filter, f] = jobs(inputs, limits.max_threads * 8);
  follow(filter, choose_tree(signal, Gpu(limits)));
  auto input = [&](int i) { return binding_of(Source::input, i, Access::read, inputs[i].element); };
  Plan plan;
  Binding spectra = add_scratch(plan, Element::c64, size_of(filter.batch) * filter.n);
  GpuTransform(plan, filter, {input(f), spectra}, limits).add();
  spectra.access = Access::read;
  GpuTransform(plan, signal,
               {input(1 - f), binding_of(Source::output, 0, Access::update, out), spectra}, limits)
      .add();
  create_on_first_use(plan);
  return plan;
}

void Convolution::run_on_cpu(const Views& views, const void* const* inputs, void* result) const {
  if (auto direct = as_direct(views)) return direct->run_on_cpu(inputs, result);
  auto [signal, filter, f] = jobs(views, 2048);
  follow(filter, CpuPlan::of(signal)->tree);
  HostMemory spectra(size_of(filter.batch) * filter.n * 2 * sizeof(float));
  CpuTransform(filter).run({inputs[f], spectra.data<float>()});
  CpuTransform(signal).run({inputs[1 - f], result, spectra.data<float>()});
}

}  // namespace mk::fft
