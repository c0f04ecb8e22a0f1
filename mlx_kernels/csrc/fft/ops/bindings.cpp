#include "csrc/bindings.h"

#include "csrc/fft/ops/fftconvolve.h"
#include "csrc/fft/ops/stft.h"
#include "csrc/fft/ops/transform.h"

namespace mk {

void bind_fft(nb::module_& module) {
  using namespace fft;

  nb::enum_<Padding>(module, "Padding")
      .value("constant", pad_zeros)
      .value("reflect", pad_reflect)
      .value("edge", pad_edge);
  nb::enum_<Mode>(module, "ConvolutionMode")
      .value("full", Mode::full)
      .value("same", Mode::same)
      .value("valid", Mode::valid)
      .value("causal", Mode::causal);

  // Python checks a call's options once, and keeps one of these for the next like it.
  nb::class_<TransformSettings>(module, "Fft")
      .def("__init__",
           [](TransformSettings* self, int n, bool real, bool inverse, double scale, int axis,
              int fixed, bool conjugated, float cosine, bool folds) {
             Direction direction = Direction::usual(n, real, inverse, scale);
             if (cosine) direction = {n, true, inverse, scale};
             direction.conjugated = conjugated, direction.cosine = cosine, direction.folds = folds;
             new (self)
                 TransformSettings{direction, axis, inverse ? 0 : fixed, inverse ? fixed : 0};
           })
      .def(
          "apply",
          [](const TransformSettings& self, const mx::array& a, nb::handle stream) {
            return transform(a, self, std::nullopt, stream_for("fft", stream, a));
          },
          nb::arg(), nb::arg().none());

  using Optional = std::optional<mx::array>;
  static constexpr auto framing = [](const char* op, Direction direction, int hop, int pad,
                                     Padding padding, const Optional& window) {
    int count = window ? window->size() : direction.n;
    return Framing{
        op, direction, hop, pad, pad > 0 ? padding : pad_zeros, (direction.n - count) / 2, count};
  };
  module.def(
      "stft",
      [](const mx::array& x, int n, int hop, int pad, const Optional& window, Padding padding,
         bool real, double scale, float power, const Optional& bank, float floor,
         nb::handle stream) {
        Framing f = framing(power == 0 ? "stft" : "spectrogram",
                            Direction::usual(n, real, false, scale), hop, pad, padding, window);
        f.power = power, f.floor = floor;
        return short_time({x, window, bank}, f, stream_for(f.op, stream, x));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
      nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none());
  module.def(
      "istft",
      [](const mx::array& spectra, int n, int hop, int pad, const Optional& window, bool real,
         double scale, int length, int fixed_bins, nb::handle stream) {
        Framing f =
            framing("istft", Direction::usual(n, real, true, scale), hop, pad, pad_zeros, window);
        f.normalizes = true, f.length = length, f.fixed_bins = fixed_bins;
        return short_time({spectra, window}, f, stream_for(f.op, stream, spectra));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
      nb::arg(), nb::arg().none());
  module.def(
      "fftconvolve",
      [](const mx::array& a, const mx::array& b, Mode mode, int axis, nb::handle stream) {
        return convolve(a, b, mode, axis, stream_for("fftconvolve", stream, a));
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace mk
