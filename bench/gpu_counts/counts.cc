#include "bench/gpu_counts/counts.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "bench/report.h"
#include "lull/lull.h"
#include "lull/models.h"
#include "tests/cuda/simulator/simulator.h"

namespace bench {
namespace {

using lull::Tensor;
using lull::models::LanguageModel;
namespace random = lull::random;

constexpr int64_t kVocabulary = 50257, kWidth = 768, kBatch = 16, kTime = 1024;
// A logit is written and read, and its gradient is written and read twice, in bf16.
constexpr double kLogitsFloor = 5.0 * 2 * kBatch * kTime * kVocabulary;

struct GpuWorkload {
  std::function<void()> step;
  // What no schedule could avoid reading and writing, worked out from the model.
  double floor_bytes;
};

LanguageModel gpt2(lull::models::LoadOptions options = {}) {
  return LanguageModel::from_config(
      R"({"model_type": "gpt2", "vocab_size": 50257, "n_positions": 1024, "n_embd": 768,
          "n_layer": 12, "n_head": 12, "attn_pdrop": 0.1, "resid_pdrop": 0.1, "embd_pdrop": 0.1})",
      options);
}

double weights_of(const LanguageModel& model) {
  double count = 0;
  for (const auto& [name, value] : model.parameters().state())
    count += static_cast<double>(value.size());
  return count;
}

// Adam reads a gradient, and reads and writes a weight and two moments, in f32.
double update_floor(const LanguageModel& model) { return 7 * 4 * weights_of(model); }

template <bool kDrops, bool kPads>
GpuWorkload training() {
  const LanguageModel model = gpt2();
  const auto step = [=, adam = lull::optim::AdamW(model.parameters().variables())]() mutable {
    const lull::Autocast mixed(lull::bf16);
    const auto tokens = [] { return random::integers(kVocabulary, {kBatch, kTime}); };
    const Tensor starts = kPads ? random::integers(kTime, {kBatch}) : Tensor();
    const Tensor loss =
        cross_entropy(model(tokens(), {.training = kDrops, .starts = starts}), tokens());
    adam.minimize(loss);
    loss.item();
  };
  return {step, update_floor(model) + kLogitsFloor};
}

GpuWorkload loss() {
  const lull::Variable head(random::normal({kVocabulary, kWidth}));
  const auto step = [=] {
    const lull::Autocast mixed(lull::bf16);
    const lull::Variable states(random::normal({kBatch * kTime, kWidth}));
    const Tensor labels = random::integers(kVocabulary, {kBatch * kTime});
    const Tensor mean = cross_entropy(linear(states, head), labels);
    backward(mean);
  };
  return {step, kLogitsFloor};
}

GpuWorkload attention_gradients() {
  constexpr int64_t kHeads = 32, kKeyHeads = 8, kLength = 16384, kHead = 128;
  const auto draw = [=](int64_t heads) {
    return random::normal({1, heads, kLength, kHead}).to(lull::bf16);
  };
  const lull::Variable q(draw(kHeads)), k(draw(kKeyHeads)), v(draw(kKeyHeads)), seed(draw(kHeads));
  const auto step = [=] {
    eval(gradients(attention(q, k, v, {.causal = true}), {q, k, v}, {.seed = seed}));
  };
  // q, k, v, the result, and the gradient of each, in bf16.
  return {step, 2.0 * 2 * 2 * (kHeads + kKeyHeads) * kLength * kHead};
}

GpuWorkload update() {
  const LanguageModel model = gpt2();
  const lull::Variables variables = model.parameters().variables();
  lull::Tensors gradients;
  for (const lull::Variable& variable : variables)
    gradients.push_back(random::normal(variable.shape()));
  eval(gradients);
  const auto step = [=, adam = lull::optim::AdamW(variables)]() mutable {
    adam.apply(gradients);
    eval(variables[0]);
  };
  return {step, update_floor(model)};
}

GpuWorkload decoding() {
  const LanguageModel model = gpt2({.dtype = lull::bf16});
  const auto cache = std::make_shared<lull::models::Cache>();
  const auto feed = [=](int64_t count) {
    const lull::NoGrad no_grad;
    const Tensor tokens = lull::from_data(std::vector<int64_t>(count, 1), {1, count});
    argmax(model(tokens, {.last_only = true, .cache = cache.get()})).item();
  };
  feed(300);
  return {[=] { feed(1); }, 2 * weights_of(model)};
}

const std::map<std::string, GpuWorkload (*)()>& gpu_count_workloads() {
  static const std::map<std::string, GpuWorkload (*)()> all = {
      {"training", training<false, false>},
      {"training with dropout", training<true, false>},
      {"training with padding", training<false, true>},
      {"loss", loss},
      {"attention's gradients", attention_gradients},
      {"update", update},
      {"decoding", decoding},
  };
  return all;
}

}  // namespace

GpuCounts count_on_gpu(const std::string& workload) {
  constexpr int kColdSteps = 10, kTimedSteps = 9;
  lull::simulator::GetSettings().computes = 0;
  lull::simulator::GetSettings().capacity = int64_t{80} << 30;
  const lull::Device gpu = lull::Device::cuda(0);
  const lull::Defaults on(gpu);
  lull::Config config = lull::config();
  config.memoize = false;  // It would serve a step whose inputs repeat.
  lull::configure(config);
  lull::clear_caches();
  const GpuWorkload work = gpu_count_workloads().at(workload)();
  const auto step = [&] {
    const lull::Step scope;
    work.step();
  };
  for (int i = 0; i < kColdSteps; ++i) step();

  lull::reset_peak_memory();
  const lull::Stats before = lull::stats();
  std::vector<double> times(kTimedSteps);
  for (double& ms : times) ms = milliseconds_of(step);
  std::ranges::sort(times);
  GpuCounts counts{
      .graph_launches = (lull::stats().graph_replays - before.graph_replays) / kTimedSteps,
      .plans = lull::stats().plans_built - before.plans_built,
      .floor_bytes = work.floor_bytes,
      .peak_bytes = static_cast<double>(lull::memory(gpu).peak_bytes),
      .host_ms = times[kTimedSteps / 2]};
  const auto launches = [] {
    const lull::simulator::Counters all = lull::simulator::GetCounters();
    return all.kernel_launches + all.cublas_calls + all.cudnn_calls;
  };
  counts.launches = -launches();
  // A profile replays no graph.
  for (const lull::KernelRecord& kernel : lull::profile(step).kernels) {
    counts.bytes += static_cast<double>(kernel.bytes);
    if (kernel.name.find("matmul") != std::string::npos)
      counts.product_bytes += static_cast<double>(kernel.bytes);
  }
  counts.launches += launches();
  return counts;
}

}  // namespace bench
