#include "csrc/fft/planning/convolution.h"

#include "csrc/runtime/arithmetic.h"

namespace mk::fft {

namespace {

// What a block costs for each point, in stages of its transform. These were chosen by timing the
// `signal` benchmark on an H100 and on two Zen 5 cores.
constexpr struct {
  double power_of_two = 4, other_size = 6;  // beside the stages themselves
  double block = 400;                       // once
} block_costs;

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
Blocks choose_blocks(const Extents& e, Comfort comfort) {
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
      double each = points *
                        (std::log2(points) + (points == 4 * power ? block_costs.power_of_two
                                                                  : block_costs.other_size)) *
                        (points > comfort.points ? comfort.slowdown : 1) +
                    block_costs.block;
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

}  // namespace

void follow(Job& filter, const Tree& tree) {
  for (size_t i = 0; i + 1 < tree.line_ffts.size(); i++)
    filter.fixed_lengths[i] = tree.line_ffts[i].length;
}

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

Convolution::Jobs Convolution::jobs(const Views& inputs, Comfort comfort) const {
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
                                comfort);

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

}  // namespace mk::fft
