// A short-time transform or its inverse: its arguments, shapes and jobs.
#pragma once

#include <optional>

#include "csrc/fft/planning/synthesis.h"

namespace mk::fft {

// Forward, each frame of the padded signal is windowed and transformed. The inverse is its adjoint.
struct Framing {
  const char* op;  // opens error messages
  Direction direction;
  int hop, pad;
  Padding padding;
  int window_start, window_count;  // with no window, 0 and n

  float power = 0;  // forward: if not 0, magnitudes to this power are the result
  float floor = 0;  // with a filterbank: if not 0, the result is the log10 of no less than this
  bool all_bins = false;    // forward: the result has only the frames of `like`, and not its bins
  bool normalizes = false;  // inverse: the result is divided by the sum of the squared windows
  int length = -1;          // inverse: the result's, if it is not what the frames cover
  int fixed_bins = 0;       // that n was taken from, which must not change under shapeless compile
};

// The result has the samples, or the bins and frames, of `like`, whose gradient it then is.
template <typename Array>
struct FramingArguments {
  Array data;
  std::optional<Array> window, bank, like;

  std::vector<Array> listed() const {
    std::vector<Array> list = {data};
    for (const auto* array : {&window, &bank, &like}) {
      if (*array) list.push_back(**array);
    }
    return list;
  }

  // The same places, taken by the entries of another list.
  template <typename Other>
  FramingArguments<Other> with(const std::vector<Other>& list) const {
    size_t next = 1;
    auto take = [&](const auto& ours) { return ours ? std::optional(list[next++]) : std::nullopt; };
    return {list[0], take(window), take(bank), take(like)};
  }
};

// Refuses shapes that do not fit.
mx::Shape result_shape(const Framing& framing, const FramingArguments<mx::Shape>& shapes);

// A forward result's frames lie one after another, unless it comes from a filterbank.
mx::Strides result_strides(const Framing& framing, const FramingArguments<View>& views);
Job analysis_job(const Framing& framing, const FramingArguments<View>& views, Element out);
Synthesis synthesis_of(const Framing& framing, const FramingArguments<View>& views, Element out);

}  // namespace mk::fft
