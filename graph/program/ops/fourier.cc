// The discrete Fourier transform, whose transpose is the transform the other way.
#include <array>
#include <cmath>

#include "graph/program/ops/batch.h"
#include "graph/program/ops/tables.h"

namespace lull::graph {
namespace {

using kernels::FourierKernel;

// Of a real signal's spectrum, all but the ends stand for two numbers.
Value InnerFrequenciesTimes(Value spectrum, double factor) {
  const int64_t count = spectrum.shape()[-2];
  const Value index = Iota(spectrum.program(), {count, 1});
  const Value is_inner = Emit(Op::kAnd, {0 < index, index < static_cast<double>(count - 1)});
  return spectrum * Where(is_inner, spectrum.Constant(factor), spectrum.Constant(1));
}

Value PullFourier(Value y, Value cotangent, int /*i*/) {
  auto mode = y.Attr<FourierMode>();
  const FourierKernel::Kind kind = mode.kind;
  static_assert((FourierKernel::kForward ^ 1) == FourierKernel::kBackward &&
                (FourierKernel::kFromReal ^ 1) == FourierKernel::kToReal);
  mode.kind = static_cast<FourierKernel::Kind>(kind ^ 1);
  if (kind == FourierKernel::kFromReal) cotangent = InnerFrequenciesTimes(cotangent, 0.5);
  const Value pulled = Emit(Op::kFourier, y[0].type(), {cotangent}, mode);
  return kind == FourierKernel::kToReal ? InnerFrequenciesTimes(pulled, 2) : pulled;
}

auto DescribeFourier(Value y, Views x, const kernels::View& out) {
  const auto [kind, axis, root_count] = y.Attr<FourierMode>();
  const Type signal = kind == FourierKernel::kFromReal ? y[0].type() : y.type();
  const bool is_real = kind >= FourierKernel::kFromReal;
  const auto [outer, length, inner_bytes] =
      Around(signal, signal.shape.rank() + (is_real ? -1 : axis));
  return FourierKernel{.kind = kind,
                       .dtype = y.dtype(),
                       .outer = outer,
                       .length = length,
                       .inner = is_real ? 1 : inner_bytes / (2 * kernels::SizeOf(y.dtype())),
                       .scale = std::pow(length, -0.5 * root_count),
                       .values = x[0]->address,
                       .out = out.address};
}

bool FitsFourier(Value y) {
  const FourierKernel::Kind kind = y.Attr<FourierMode>().kind;
  if (kind < FourierKernel::kFromReal) return y.type() == y[0].type() && y.shape()[-1] == 2;
  const Shape signal = (kind == FourierKernel::kToReal ? y : y[0]).shape();
  const Shape spectrum = (kind == FourierKernel::kToReal ? y[0] : y).shape();
  return signal[-1] % 2 == 0 &&
         spectrum == Joined(Part(signal, 0, signal.rank() - 1), {signal[-1] / 2 + 1, 2});
}

constexpr auto kFourierOps = std::to_array<OpRules>({
    {.op = Op::kFourier,
     .name = "fft",
     .kind = OpKind::kKernel,
     .attribute = kAttribute<FourierMode>,
     .is_pure = Always,
     .is_batchable = Always,
     .worth_keeping = true,
     .fits = FitsFourier,
     .pullback = PullFourier,
     .batch = BatchAlike,
     .kernel = kKernel<DescribeFourier>},
});

}  // namespace

std::span<const OpRules> FourierOps() { return kFourierOps; }

}  // namespace lull::graph
