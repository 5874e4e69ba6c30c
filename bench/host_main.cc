// Prints what the host spends on a step besides its kernels, as JSON. The model is a Llama of 135
// million random weights, as SmolLM2 has.
#include <algorithm>
#include <cstdint>
#include <exception>
#include <iostream>
#include <utility>
#include <vector>

#include "bench/report.h"
#include "bench/workloads.h"
#include "lull/lull.h"

namespace {

using lull::Tensor;
namespace nn = lull::nn;

constexpr int64_t kVocabulary = 49152, kWidth = 576, kHidden = 1536, kLayers = 30, kHead = 64,
                  kKeyWidth = 192;
using Caches = std::vector<lull::KeyValueCache>;

struct Block {
  explicit Block(const lull::Parameters& p)
      : norm1(p / "norm1", kWidth),
        norm2(p / "norm2", kWidth),
        q(p / "q", kWidth, kWidth, kPlain),
        k(p / "k", kWidth, kKeyWidth, kPlain),
        v(p / "v", kWidth, kKeyWidth, kPlain),
        o(p / "o", kWidth, kWidth, kPlain),
        gate(p / "gate", kWidth, kHidden, kPlain),
        up(p / "up", kWidth, kHidden, kPlain),
        down(p / "down", kHidden, kWidth, kPlain) {}

  Tensor operator()(Tensor x, lull::KeyValueCache& cache) const {
    const int64_t time = x.shape()[1];
    const auto heads = [&](const Tensor& t) {
      return swapaxes(reshape(t, {1, time, -1, kHead}), 1, 2);
    };
    const lull::RotaryOptions turn{.offset = cache.size()};
    Tensor h = norm1(x);
    const auto [keys, values] = cache.append(rotary_embedding(heads(k(h)), turn), heads(v(h)));
    h = attention(rotary_embedding(heads(q(h)), turn), keys, values, {.causal = true});
    x = x + o(reshape(swapaxes(h, 1, 2), {1, time, kWidth}));
    h = norm2(x);
    return x + down(silu(gate(h)) * up(h));
  }

  static constexpr nn::LinearOptions kPlain{.bias = false};
  nn::RmsNorm norm1, norm2;
  nn::Linear q, k, v, o, gate, up, down;
};

class Llama {
 public:
  Llama() {
    for (int i = 0; i < kLayers; ++i) blocks_.emplace_back(parameters_ / i);
  }

  // The milliseconds for so many new tokens.
  double feed(int64_t count, Caches& caches) {
    std::vector<int64_t> ids(count);
    for (int64_t& id : ids) id = 7919 * fed_++ % kVocabulary;
    return bench::milliseconds_of([&] {
      const lull::Step step;
      Tensor x = embed_(lull::from_data(ids, {1, count}));
      for (int i = 0; i < kLayers; ++i) x = blocks_[i](x, caches[i]);
      x = linear(x[{0, -1}], embed_.weight);
      argmax(x).item();
    });
  }

  double prompt(int64_t count) {
    Caches caches(kLayers);
    return feed(count, caches);
  }

 private:
  lull::Parameters parameters_;
  nn::Embedding embed_{parameters_ / "embed", kVocabulary, kWidth};
  std::vector<Block> blocks_;
  int64_t fed_ = 0;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The time in which no kernel ran.
double idle_ms(double total, std::vector<lull::KernelRecord> kernels) {
  std::ranges::sort(kernels, {}, &lull::KernelRecord::start_ms);
  for (double busy_until = 0; const lull::KernelRecord& kernel : kernels) {
    const double end = std::max(busy_until, kernel.start_ms + kernel.ms);
    total -= end - std::max(std::exchange(busy_until, end), kernel.start_ms);
  }
  return total;
}

void decode(Llama& llama, bench::Report& report) {
  Caches caches(kLayers);
  llama.feed(256, caches);
  const int64_t plans = lull::stats().plans_built;
  std::vector<double> outside;
  for (int token = 0; token < 64; ++token) {
    double total = 0;
    const lull::Profile profile = lull::profile([&] { total = llama.feed(1, caches); });
    outside.push_back(idle_ms(total, profile.kernels));
  }
  report["plans for 64 tokens"] = {static_cast<double>(lull::stats().plans_built - plans)};
  report["ms a token outside kernels"] = {median(outside)};
}

// The median ratio of a length's first time to its fourth, by when it is matched.
double new_length(Llama& llama, int64_t first, int64_t last, int64_t step) {
  std::vector<double> ratios;
  for (int64_t length = first; length <= last; length += step) {
    const double cold = llama.prompt(length);
    llama.prompt(length);
    llama.prompt(length);
    ratios.push_back(cold / llama.prompt(length));
  }
  return median(ratios);
}

double cold_lstm() {
  const bench::WorkloadSpec& spec = bench::workloads().at("lstm");
  const bench::Workload lstm = spec.make();
  const auto round = [&] {
    return bench::milliseconds_of([&] {
      for (int i = 0; i < spec.steps_per_round; ++i) lstm.step(i);
    });
  };
  std::vector<double> ratios;
  for (int pair = 0; pair < 9; ++pair) {
    lull::clear_caches();
    const double cold = round();
    round();
    ratios.push_back(cold / round());
  }
  return median(ratios);
}

// In the best of many rounds.
double small_op_us() {
  const Tensor a = lull::random::normal({16}), b = lull::random::normal({16});
  double best = 1e9;
  for (int round = 0; round < 2000; ++round) {
    best = std::min(best, bench::milliseconds_of([&] {
                      for (int i = 0; i < 1000; ++i) eval(a + b);
                    }));
  }
  return best;
}

}  // namespace

int main() try {
  bench::Report report = {{"us for one small op and its read", {small_op_us()}},
                          {"a cold round of lstm over a warm one", {cold_lstm()}}};
  const lull::NoGrad no_grad;
  Llama llama;
  decode(llama, report);
  report["a new length over a seen one, 9 to 29 tokens"] = {new_length(llama, 9, 29, 1)};
  report["a new length over a seen one, 30 to 500 tokens"] = {new_length(llama, 30, 500, 47)};
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "host: " << error.what() << '\n';
  return 1;
}
