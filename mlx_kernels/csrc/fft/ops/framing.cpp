#include "csrc/fft/ops/framing.h"

#include "csrc/runtime/graph/op.h"

namespace mk::fft {

namespace {

void check_length(const Framing& f, int64_t samples) {
  if (samples + 2 * int64_t(f.direction.n) > INT32_MAX)
    refuse(f.op, "A signal of ", samples,
           " samples is too long. With twice n_fft it must be under 2^31.");
}

mx::Shape shape_of(const Framing& framing, const FramingArguments<View>& views) {
  std::vector<mx::Shape> shapes;
  for (const View& view : views.listed()) shapes.push_back(view.shape);
  return result_shape(framing, views.with(shapes));
}

Window window_of(const Framing& f, const std::optional<View>& window) {
  return {window ? window->strides[0] : 0, f.window_start, f.window_count};
}

Padding padding_of(const Framing& f, int samples) {
  if (f.padding != pad_reflect || samples > f.pad) return f.padding;
  return samples == 1 ? pad_edge : pad_reflect_again;
}

int frames_in(const Framing& f, int samples) {
  if (f.padding != pad_zeros && samples == 0)
    refuse(f.op, "An empty signal has no samples to pad with. Use pad_mode=\"constant\".");
  if (samples + 2 * f.pad < f.direction.n) {
    refuse(f.op, "A signal of ", samples,
           " samples is too short for a frame of n_fft = ", f.direction.n,
           ". Pad it, or use a smaller n_fft.");
  }
  return (samples + 2 * f.pad - f.direction.n) / f.hop + 1;
}

}  // namespace

mx::Shape result_shape(const Framing& f, const FramingArguments<mx::Shape>& shapes) {
  if (shapes.window && *shapes.window != mx::Shape{f.window_count}) {
    refuse(f.op, "This function was compiled for a window of ", f.window_count, " but got shape ",
           *shapes.window, ". Compile it without shapeless=True.");
  }
  const auto& spectrum = f.direction.inverse ? shapes.data : shapes.like;
  if (f.fixed_bins != 0 && spectrum->end()[-2] != f.fixed_bins) {
    refuse(f.op, "This function was compiled for ", f.fixed_bins, " bins but got ",
           spectrum->end()[-2], ". Compile it without shapeless=True, or give n_fft.");
  }
  mx::Shape shape = shapes.data;
  int count = shape.back();
  shape.pop_back();
  if (f.direction.inverse) {
    if (count == 0)
      refuse(f.op, "There must be at least one frame, but the shape is ", shapes.data, ".");
    if (int bins = shapes.data.end()[-2]; f.normalizes && bins != f.direction.bins()) {
      refuse(f.op, "stft_matrix has ", bins, " bins, but n_fft = ", f.direction.n, " has ",
             f.direction.bins(), ". Pass the n_fft and onesided that it was made with.");
    }
    int64_t covered = f.direction.n + int64_t(f.hop) * (count - 1);
    int64_t length = shapes.like     ? shapes.like->back()
                     : f.length >= 0 ? f.length
                                     : covered - 2 * f.pad;
    check_length(f, std::max(length, covered - 2 * f.pad));
    shape.back() = length;
    return shape;
  }
  check_length(f, count);
  int bins = shapes.like && !f.all_bins ? shapes.like->end()[-2] : f.direction.bins();
  if (shapes.bank && (shapes.bank->size() != 2 || shapes.bank->back() != bins)) {
    refuse(f.op, "filterbank has shape ", *shapes.bank,
           ", but needs one column for each bin: (filters, ", bins, ").");
  }
  shape.push_back(shapes.bank ? shapes.bank->front() : bins);
  shape.push_back(shapes.like ? shapes.like->back() : frames_in(f, count));
  return shape;
}

mx::Strides result_strides(const Framing& framing, const FramingArguments<View>& views) {
  mx::Shape shape = shape_of(framing, views);
  if (framing.direction.inverse || views.bank) return row_major_strides(shape);
  std::swap(shape.back(), shape.end()[-2]);
  mx::Strides strides = row_major_strides(shape);
  std::swap(strides.back(), strides.end()[-2]);
  return strides;
}

Job analysis_job(const Framing& f, const FramingArguments<View>& views, Element out) {
  mx::Shape shape = shape_of(f, views);
  mx::Strides strides = result_strides(f, views);
  Job job =
      f.direction.job(end_of(views.data, -1), end_of(out, shape.end()[-2], strides.end()[-2]));
  job.in.samples.shift = -f.pad;
  job.in.samples.hop = f.hop;
  job.in.padding = padding_of(f, views.data.shape.back());
  job.framed = true;
  job.power = f.power;
  if (views.window) job.window = window_of(f, views.window);
  if (auto& bank = views.bank)
    job.bank = {bank->strides[0], bank->strides[1], bank->shape[0], bank->shape[1], f.floor};
  add_batch(job, {shape.back(), 0, strides.back(), 0, 1});
  add_leading_axes(job, views.data, 1, strides, 2);
  return job;
}

Synthesis synthesis_of(const Framing& f, const FramingArguments<View>& views, Element out) {
  const View& spectra = views.data;
  int n = f.direction.n, frames = spectra.shape.back(), length = shape_of(f, views).back();
  Job job =
      f.direction.job(end_of(spectra, -2), end_of(out == Element::c64 ? out : Element::f32, n, 1));
  job.out.dense = true;
  add_batch(job, {frames, spectra.strides.back()});
  add_leading_axes(job, spectra, 2, mx::Strides(spectra.shape.size(), 0), 2);
  return {job,
          out,
          {window_of(f, views.window), n, f.hop, f.pad, frames, length},
          padding_of(f, length),
          f.normalizes,
          views.window.has_value()};
}

}  // namespace mk::fft
