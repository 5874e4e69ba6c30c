// A signal has a last axis of 1 if it is real, and of 2 if it is complex.
#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

Tensor SignalOf(const Value& x) {
  if (x.size(-1) != 1 && x.size(-1) != 2)
    Fail<ShapeError>("the last axis must have 1 or 2 numbers, but has ", x.size(-1));
  const Tensor first = x.tensor()[{ellipsis, 0}];
  return x.size(-1) == 1 ? first : complex(first, x.tensor()[{ellipsis, 1}]);
}

Tensor AsPairs(const Tensor& z, DType dtype) { return stack({real(z), imag(z)}, -1).to(dtype); }

Action BuildDft(Builder& node) {
  return [stated = node.Int("axis", node.opset() < 20 ? 1 : -2), is_inverse = node.Flag("inverse"),
          is_one_sided = node.Flag("onesided")](const Inputs& x) {
    const fft::FftOptions options{x[1].defined() ? std::optional(x[1].integer()) : std::nullopt,
                                  x[0].axis(x[2].defined() ? x[2].integer() : stated)};
    const Tensor signal = SignalOf(x[0]);
    if (is_inverse && is_one_sided)
      return expand_dims(fft::irfft(signal, options), -1).to(x[0].dtype());
    return AsPairs((is_inverse     ? fft::ifft
                    : is_one_sided ? fft::rfft
                                   : fft::fft)(signal, options),
                   x[0].dtype());
  };
}

Action BuildStft(Builder& node) {
  return [is_one_sided = node.Flag("onesided", true)](const Inputs& x) {
    const Tensor signal = SignalOf(x[0]);
    const int64_t size = x[3].defined() ? x[3].integer() : x[2].size(0);
    const Tensor given = is_one_sided || x[0].size(-1) == 2 ? signal : complex(signal, 0);
    return AsPairs(
        swapaxes(fft::stft(given, size,
                           {.hop = x[1].integer(), .window = x.optional(2), .center = false}),
                 -1, -2),
        x[0].dtype());
  };
}

OpDefinition Window(Tensor (*window)(int64_t size, bool is_symmetric)) {
  const auto build = [window](Builder& node) -> Action {
    return [window, is_periodic = node.Flag("periodic", true),
            dtype = node.Type("output_datatype")](const Inputs& x) {
      return window(x[0].integer(), !is_periodic).to(dtype.value_or(f32));
    };
  };
  return {1, 1, build};
}

}  // namespace

void AddSignalOps(OpTable& ops) {
  ops.insert({
      {"DFT", {1, 3, BuildDft}},
      {"STFT", {2, 4, BuildStft}},
      {"HannWindow", Window([](int64_t n, bool is_symmetric) {
         return fft::hann_window(n, {is_symmetric, f64});
       })},
      {"BlackmanWindow", Window([](int64_t n, bool is_symmetric) {
         return fft::blackman_window(n, {is_symmetric, f64});
       })},
      // ONNX's starts at 2/23, where NumPy's starts at 0.08.
      {"HammingWindow", Window([](int64_t n, bool is_symmetric) {
         return (2 + 21 * fft::hann_window(n, {is_symmetric, f64})) / 23;
       })},
  });
}

}  // namespace lull::onnx::detail
