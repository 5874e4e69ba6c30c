// Cuts a Fourier transform into strips. Short lines fill a strip's lanes side by side. A long or
// lone line is seen as a matrix, whose columns are transformed, twisted and transposed, and
// transformed again: Bailey's four steps.
#include "kernels/cpu/fourier/fourier.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "kernels/cpu/fourier/butterflies.h"
#include "kernels/cpu/loops/copy_block.h"
#include "kernels/cpu/ranges.h"

namespace lull::kernels::cpu {
namespace {

// Two strips of more would not stay in the L2 cache.
constexpr int64_t kMaxStripBytes = 128 << 10;

template <class T>
StripPlan<T> PlanStrips(int64_t length, bool is_backward) {
  StripPlan<T> plan{length, is_backward};
  int64_t rest = length;
  for (; rest % 4 == 0; rest /= 4) plan.radices.push_back(4);
  for (int radix = 2; rest > 1; ++radix) {
    for (; rest % radix == 0; rest /= radix) plan.radices.push_back(radix);
  }
  for (int64_t k = 0; k < length; ++k) plan.roots.push_back(RootOfUnity<T>(k, length, is_backward));
  return plan;
}

// The largest divisor up to the root.
int64_t ShorterSide(int64_t n) {
  auto side = static_cast<int64_t>(std::sqrt(n));
  while (n % side != 0) --side;
  return side;
}

template <class T>
class Fourier {
 public:
  explicit Fourier(const FourierKernel& kernel)
      : kernel_(kernel),
        is_backward_(kernel.kind == FourierKernel::kBackward || is(FourierKernel::kToReal)),
        n_(kernel.kind >= FourierKernel::kFromReal ? kernel.length / 2 : kernel.length),
        scale_(static_cast<T>(is(FourierKernel::kFromReal) ? kernel.scale / 2 : kernel.scale)) {
    const int64_t side = ShorterSide(n_), lanes = strips_.lanes;
    const bool is_lone = 2 * kernel.outer <= lanes && side >= lanes;
    const bool cuts = kernel.inner == 1 && (is_lone || StripBytes(n_) > kMaxStripBytes);
    first_ = PlanStrips<T>(cuts ? n_ / side : n_, is_backward_);
    if (cuts) PlanFourSteps(side);
    for (int64_t k = 0; kernel.kind >= FourierKernel::kFromReal && k <= n_ / 2; ++k)
      turns_.push_back(RootOfUnity<T>(2 * k + n_, 4 * n_, is_backward_));
  }

  static Executable Bind(const FourierKernel& kernel) {
    const auto self = std::make_shared<const Fourier>(kernel);
    const int64_t lanes = self->strips_.lanes,
                  bytes = 2 * self->StripBytes(self->first_.length + 1);
    const auto n = static_cast<double>(self->n_);
    const double strip_ns = 50 + 0.7 * n * (2 + std::log2(n));
    if (self->second_.length > 0)
      return BindLongLines(self, strip_ns / static_cast<double>(lanes), bytes);
    const int64_t count = kernel.inner > 1 ? kernel.outer * DivideRoundingUp(kernel.inner, lanes)
                                           : DivideRoundingUp(kernel.outer, lanes);
    return OverRanges(count, strip_ns, bytes,
                      [self](const Frame& frame, int64_t begin, int64_t end, std::byte* scratch) {
                        for (; begin < end; ++begin) {
                          self->kernel_.inner > 1 ? self->RunColumns(frame, begin, scratch)
                                                  : self->RunLines(frame, begin, scratch);
                        }
                      });
  }

 private:
  using Number = std::complex<T>;

  bool is(FourierKernel::Kind kind) const { return kernel_.kind == kind; }
  int64_t StripBytes(int64_t length) const {
    return WholeLines(length * strips_.lanes * int64_t{sizeof(Number)});
  }
  int64_t given_length() const { return n_ + (is(FourierKernel::kToReal) ? 1 : 0); }
  int64_t result_length() const { return n_ + (is(FourierKernel::kFromReal) ? 1 : 0); }

  // The twist of element k in column j is the root's power k j, which is split at the strip's first
  // column.
  void PlanFourSteps(int64_t columns) {
    const int64_t lanes = strips_.lanes, rows = first_.length;
    second_ = PlanStrips<T>(columns, is_backward_);
    for (int64_t first = 0; first < columns; first += lanes) {
      for (int64_t k = 0; k < rows; ++k)
        strip_twists_.push_back(RootOfUnity<T>(k * first, n_, is_backward_));
    }
    lane_twists_.resize(DivideRoundingUp(StripBytes(rows), sizeof(CacheLine)));
    T* twists = reinterpret_cast<T*>(lane_twists_.data());
    for (int64_t k = 0; k < rows; ++k, twists += 2 * lanes) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const Number root = RootOfUnity<T>(k * lane, n_, is_backward_);
        twists[lane] = root.real();
        twists[lanes + lane] = root.imag();
      }
    }
  }

  T* Transform(const StripPlan<T>& plan, std::byte* scratch) const {
    return strips_.transform(plan, reinterpret_cast<T*>(scratch),
                             reinterpret_cast<T*>(scratch + StripBytes(first_.length + 1)));
  }

  // As matrices with a row for each line, and a column for each float.
  Plane StripPlane(T* strip) const {
    return {reinterpret_cast<std::byte*>(strip), sizeof(T), strips_.lanes * int64_t{sizeof(T)}};
  }
  static Plane LinesPlane(const Number* lines, int64_t length) {
    return {reinterpret_cast<std::byte*>(const_cast<Number*>(lines)),
            length * int64_t{sizeof(Number)}, sizeof(T)};
  }
  static Plane Transposed(Plane plane) {
    return {plane.data, plane.column_stride, plane.row_stride};
  }

  void RunColumns(const Frame& frame, int64_t item, std::byte* scratch) const {
    const int64_t inner = kernel_.inner, strips = DivideRoundingUp(inner, strips_.lanes);
    const int64_t column = item % strips * strips_.lanes, at = item / strips * n_ * inner + column;
    const int64_t count = std::min(strips_.lanes, inner - column);
    strips_.load(reinterpret_cast<T*>(scratch), Elements<Number>(kernel_.values, frame) + at, n_,
                 inner, count);
    strips_.store(Transform(first_, scratch), Elements<Number>(kernel_.out, frame) + at, n_, inner,
                  count, scale_);
  }

  void RunLines(const Frame& frame, int64_t item, std::byte* scratch) const {
    const int64_t lanes = strips_.lanes, line = item * lanes;
    const int64_t count = std::min(lanes, kernel_.outer - line), given = given_length();
    T* strip = reinterpret_cast<T*>(scratch);
    if (count < lanes) std::fill_n(strip, 2 * lanes * given, 0);
    copy_(Transposed(StripPlane(strip)),
          Transposed(LinesPlane(Elements<Number>(kernel_.values, frame) + line * given, given)),
          2 * given, count);
    if (is(FourierKernel::kToReal)) {
      for (const int64_t k : {int64_t{0}, n_}) std::fill_n(strip + (2 * k + 1) * lanes, lanes, 0);
      strips_.untangle_strip(strip, n_, turns_.data(), scale_);
    }
    strip = Transform(first_, scratch);
    if (is(FourierKernel::kFromReal)) {
      std::copy_n(strip, 2 * lanes, strip + 2 * lanes * n_);
      strips_.untangle_strip(strip, n_, turns_.data(), scale_);
    } else if (!is(FourierKernel::kToReal) && scale_ != 1) {
      strips_.scale(strip, n_, scale_);
    }
    const int64_t length = result_length();
    copy_(LinesPlane(Elements<Number>(kernel_.out, frame) + line * length, length),
          StripPlane(strip), count, 2 * length);
  }

  // Threads take whole lines if there are enough, and else share each step of one.
  static Executable BindLongLines(const std::shared_ptr<const Fourier>& self, double line_ns,
                                  int64_t strip_bytes) {
    const int64_t lines = self->kernel_.outer;
    const int workers =
        lines < 2 * int64_t{scheduler::Threads()} ? scheduler::WorkersFor(line_ns / 2) : 1;
    const int64_t line_bytes =
        self->is(FourierKernel::kToReal) ? (self->n_ + 1) * int64_t{sizeof(Number)} : 0;
    Executable each =
        OverRanges(lines, workers > 1 ? 0 : line_ns, workers * strip_bytes + line_bytes,
                   [=](const Frame& frame, int64_t begin, int64_t end, std::byte* scratch) {
                     for (; begin < end; ++begin)
                       self->RunLongLine(frame, begin, {scratch, strip_bytes, workers});
                   });
    each.cost_ns = static_cast<double>(lines) * line_ns;
    return each;
  }

  // The workers' strips, and then room for a line.
  struct Team {
    std::byte* scratch;
    int64_t strip_bytes;
    int workers;
  };

  // Calls body(first column, count, scratch).
  void ForStrips(int64_t columns, const Team& team, const auto& body) const {
    const int64_t lanes = strips_.lanes;
    ForRangesOfWorkers(DivideRoundingUp(columns, lanes), team.workers,
                       [&](int64_t begin, int64_t end, int worker) {
                         for (int64_t at = begin * lanes; at < end * lanes; at += lanes)
                           body(at, std::min(lanes, columns - at),
                                team.scratch + worker * team.strip_bytes);
                       });
  }

  void UntangleLine(const Number* from, Number* to, int workers) const {
    constexpr int64_t kRun = 1024;
    const int64_t count = n_ / 2 + 1;
    ForRanges(DivideRoundingUp(count, kRun), workers, [&](int64_t begin, int64_t end) {
      strips_.untangle_line(from, to, n_, begin * kRun, std::min(end * kRun, count), turns_.data(),
                            scale_);
    });
  }

  void RunLongLine(const Frame& frame, int64_t line, const Team& team) const {
    const Number* given = Elements<Number>(kernel_.values, frame) + line * given_length();
    Number* const out = Elements<Number>(kernel_.out, frame) + line * result_length();
    if (is(FourierKernel::kToReal)) {
      auto* const paired =
          reinterpret_cast<Number*>(team.scratch + team.workers * team.strip_bytes);
      UntangleLine(given, paired, team.workers);
      // The imaginary parts at both ends do not count.
      const T first = given[0].real() * scale_, last = given[n_].real() * scale_;
      paired[0] = {first + last, first - last};
      given = paired;
    }
    const int64_t rows = first_.length, columns = second_.length;
    ForStrips(columns, team, [&](int64_t at, int64_t count, std::byte* scratch) {
      strips_.load(reinterpret_cast<T*>(scratch), given + at, rows, columns, count);
      T* const strip = Transform(first_, scratch);
      strips_.twist(strip, reinterpret_cast<const T*>(lane_twists_.data()),
                    &strip_twists_[at / strips_.lanes * rows], rows);
      copy_(LinesPlane(out + at * rows, rows), StripPlane(strip), count, 2 * rows);
    });
    ForStrips(rows, team, [&](int64_t at, int64_t count, std::byte* scratch) {
      strips_.load(reinterpret_cast<T*>(scratch), out + at, columns, rows, count);
      strips_.store(Transform(second_, scratch), out + at, columns, rows, count,
                    turns_.empty() ? scale_ : 1);
    });
    if (!is(FourierKernel::kFromReal)) return;
    out[n_] = out[0];
    UntangleLine(out, out, team.workers);
  }

  const FourierKernel kernel_;
  const StripKernels<T> strips_ = StripKernelsFor<T>();
  const BlockCopier copy_ = BlockCopierFor(sizeof(T));
  const bool is_backward_;
  const int64_t n_;  // Of the complex transform. A real one takes its numbers in pairs.
  const T scale_;
  StripPlan<T> first_{}, second_{};  // The second has a length only if lines are cut.
  std::vector<Number> strip_twists_, turns_;
  std::vector<CacheLine> lane_twists_;  // A strip.
};

}  // namespace

Executable BindKernel(const FourierKernel& kernel) {
  return FourierKernel::HasRadices(kernel.length) ? BindByRadices(kernel) : BindByChirp(kernel);
}

Executable BindByRadices(const FourierKernel& kernel) {
  return kernel.dtype == f32 ? Fourier<float>::Bind(kernel) : Fourier<double>::Bind(kernel);
}

}  // namespace lull::kernels::cpu
