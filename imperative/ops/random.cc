#include "imperative/ops/random.h"

#include <array>
#include <cmath>
#include <mutex>
#include <utility>

#include "imperative/core/promotion.h"
#include "imperative/core/record.h"
#include "lull/convolution.h"
#include "lull/runtime.h"

namespace lull {

struct internal::GeneratorState {
  std::mutex mutex;
  uint64_t seed = 0;
  uint64_t draws = 0;
};

namespace random {

using namespace internal;
using kernels::Distribution;

namespace {

constinit GeneratorState shared_generator;
constinit thread_local GeneratorState* generator_in_use = &shared_generator;

void Set(uint64_t seed, uint64_t draws) {
  const std::lock_guard lock(generator_in_use->mutex);
  generator_in_use->seed = seed;
  generator_in_use->draws = draws;
}

Tensor Draw(Distribution distribution, const Shape& shape, DType dtype, int64_t limit = 0) {
  graph::CheckShape(shape);
  const auto [seed, draw] = NextDraw();
  return Apply(Op::kRandom, {shape, dtype}, {NodeOf(seed), graph::RecordScalar(i64, limit).get()},
               graph::Draw{.distribution = distribution}, draw);
}

DType FloatOption(const Options& options) {
  const DType dtype = options.dtype.value_or(DefaultDType());
  if (!IsFloat(dtype)) Fail<ShapeError>("the type must be a float, but is ", dtype);
  return dtype;
}

// A type that holds [0, stop).
DType IntegerOption(const Options& options, int64_t stop) {
  const DType dtype = options.dtype.value_or(i64);
  if (!Fits(stop - 1, dtype)) Fail<ValueError>("values below ", stop, " do not fit in ", dtype);
  return dtype;
}

}  // namespace

void seed(uint64_t seed) { Set(seed, 0); }

Tensor state() {
  const std::lock_guard lock(generator_in_use->mutex);
  return from_data(std::array{static_cast<int64_t>(generator_in_use->seed),
                              static_cast<int64_t>(generator_in_use->draws)},
                   {2}, Device::cpu());
}

void restore(const Tensor& state, Location location) {
  const Call call("random::restore", location);
  if (NodeOf(state)->type != Type{{2}, i64}) {
    Fail<ShapeError>("a state is i64 (2,), but this is ", DTypeOf(state), " ", ShapeOf(state));
  }
  const std::vector<int64_t> words = state.to_vector<int64_t>();
  Set(words[0], words[1]);
}

Generator::Generator(uint64_t seed) : state_(std::make_shared<GeneratorState>()) {
  state_->seed = seed;
}

Using::Using(Generator& generator)
    : state_(generator.state_), outer_(std::exchange(generator_in_use, state_.get())) {}

Using::~Using() { generator_in_use = outer_; }

Tensor uniform(const Shape& shape, Options options, Location location) {
  const Call call("random::uniform", location, options);
  const DType dtype = FloatOption(options);
  const Tensor draws = Draw(Distribution::kUniform, shape, kernels::LaneOf(dtype));
  if (dtype == DTypeOf(draws)) return draws;
  // Rounding to the nearest 16-bit float could reach 1.
  const double steps = dtype == f16 ? 2048 : 256;
  return Cast(floor(draws * steps) / steps, dtype);
}

Tensor normal(const Shape& shape, Options options, Location location) {
  const Call call("random::normal", location, options);
  const DType dtype = FloatOption(options);
  return Cast(Draw(Distribution::kNormal, shape, kernels::LaneOf(dtype)), dtype);
}

Tensor integers(int64_t stop, const Shape& shape, Options options, Location location) {
  const Call call("random::integers", location, options);
  if (stop <= 0) Fail<ValueError>("stop must be positive, but is ", stop);
  const DType dtype = IntegerOption(options, stop);
  return Cast(Draw(Distribution::kInteger, shape, i64, stop), dtype);
}

Tensor bernoulli(double p, const Shape& shape, Options options, Location location) {
  const Call call("random::bernoulli", location, options);
  if (!(p >= 0 && p <= 1)) Fail<ValueError>("p must lie in [0, 1], but is ", p);
  const DType dtype = options.dtype.value_or(DefaultDType());
  // An f32 draw has 24 bits, which would show in a rare outcome's frequency.
  const double rarer = std::min(p, 1 - p);
  return Cast(uniform(shape, rarer > 0 && rarer < 0x1p-10 ? f64 : f32) < p, dtype);
}

Tensor permutation(int64_t n, Options options, Location location) {
  const Call call("random::permutation", location, options);
  const DType dtype = IntegerOption(options, std::max<int64_t>(n, 1));
  return Cast(Draw(Distribution::kPermutation, {n}, i64), dtype);
}

// The largest of the logits, once each has Gumbel noise added.
Tensor categorical(Input logits) {
  const Call call("random::categorical", logits);
  const NoGrad no_grad;
  const DType dtype = kernels::LaneOf(FloatFor(DTypeOf(logits)));
  const Tensor values = Cast(logits.tensor(), dtype);
  const Tensor top = max(values, -1, /*keep_dims=*/true);
  // An unlikely class wins only on a draw near 0, where a float keeps all the digits of an f64's.
  const Tensor draws =
      clip(Cast(uniform(ShapeOf(logits), f64), dtype), 0x1p-60, dtype == f32 ? 1 - 0x1p-24 : 1);
  const Tensor scores = where(values == top, 0, values - top) - log(-log1p(-draws));
  return Checked(argmax(scores), ~(squeeze(top, -1) > -HUGE_VAL), [](int64_t, int64_t) {
    return "a row of the logits has a NaN, or nothing above -inf";
  });
}

}  // namespace random

Tensor internal::SeedVariation::Apply(Tensor seed) {
  for (const SeedVariation* at = innermost_; at != nullptr; at = at->outer_) seed = at->vary_(seed);
  return seed;
}

internal::ReservedDraw internal::NextDraw() {
  GeneratorState& generator = *random::generator_in_use;
  std::unique_lock lock(generator.mutex);
  const uint64_t seed = generator.seed;
  const uint64_t number = generator.draws++;
  lock.unlock();
  return {SeedVariation::Apply(Wrap(graph::RecordScalar(i64, seed))), number};
}

}  // namespace lull
