// Derivatives of the short-time transforms, as graphs of further ones.
//
// A transform is linear in its data and in its window. A spectrogram and a normalized inverse are
// elementwise functions of such transforms.
#pragma once

#include "csrc/fft/ops/stft.h"

namespace mk::fft {

enum class Operand { data, window, bank };

class StftDerivatives {
 public:
  StftDerivatives(StftArguments primals, const Framing& framing, mx::Stream stream);

  mx::array push_forward(Operand operand, const mx::array& tangent) const;
  std::vector<mx::array> pull_back(const std::vector<Operand>& operands,
                                   const mx::array& cotangent) const;

 private:
  mx::array linear(const mx::array& data, const std::optional<mx::array>& window) const;
  mx::array linear_gradient(Operand operand, const mx::array& cotangent, double factor = 1) const;
  mx::array window_gradient(const mx::array& signal, const mx::array& spectra, double factor) const;

  // With frames before bins, which is their order in memory.
  mx::array turned(const mx::array& a) const;
  mx::array slopes(const std::optional<mx::array>& weights) const;
  mx::array powers() const;
  mx::array through_log(const mx::array& change) const;
  mx::array product(const mx::array& a, const mx::array& b) const;

  // The sum of a window over the frames, as one row.
  mx::array envelope(const mx::array& window) const;
  mx::array unit_frames() const;
  mx::array normalized(const mx::array& samples, const mx::array& sums) const;

  StftArguments primals_;
  Framing framing_, linear_;
  mx::Stream stream_;
  // A normalized inverse is `unit_` times that with its window times `unit_`, whose peak is then 1
  // and whose squares are in range. `primals_` has that window.
  std::optional<mx::array> given_window_;
  mx::array unit_ = mx::array(1.0f);
};

}  // namespace mk::fft
