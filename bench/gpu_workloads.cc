#include "bench/gpu_workloads.h"

#include <cstdint>
#include <memory>
#include <sstream>
#include <utility>

#include "bench/data_stream.h"
#include "bench/gpu_resnet.h"
#include "bench/inputs.h"
#include "lull/lull.h"
#include "lull/models.h"

namespace bench {
namespace {

using lull::Slice;
using lull::Tensor;
using lull::Tensors;
using lull::models::LanguageModel;

// Each input is an outer product, since drawing gigabytes on the host takes longer than the run.
Workload pointwise(int64_t rows, int64_t columns) {
  DataStream stream;
  const auto draw = [&] {
    const Tensor row = uniform(stream, {columns});
    return reshape(uniform(stream, {rows, 1}) * row, {-1});
  };
  const Tensor input = draw();
  const Tensor r = draw();
  lull::eval({input, r});
  const Workload whole = pointwise_over(input, r);
  return {.step = whole.step, .evidence = [=] { return sampled(whole.evidence()); }};
}

struct Gpt2Size {
  int64_t vocabulary, time, width, layers, heads, batch;
};

// Its variables come in the order of their names, which the peer can follow.
std::pair<LanguageModel, lull::Variables> drawn_gpt2(const Gpt2Size& size, lull::DType dtype,
                                                     DataStream& stream) {
  std::ostringstream config;
  config << R"({"model_type": "gpt2", "vocab_size": )" << size.vocabulary << R"(, "n_positions": )"
         << size.time << R"(, "n_embd": )" << size.width << R"(, "n_layer": )" << size.layers
         << R"(, "n_head": )" << size.heads << "}";
  const auto model = LanguageModel::from_config(config.str(), {.dtype = dtype});
  lull::Variables variables;
  for (const auto& [name, initial] : model.parameters().state()) {
    lull::Variable variable = variables.emplace_back(model.parameters().at(name));
    if (initial.shape().rank() == 2)
      variable.assign(uniform(stream, initial.shape(), 0.02).to(dtype));
  }
  eval(Tensors(variables.begin(), variables.end()));
  return {model, variables};
}

// The tokens are given, so that rounding cannot send two libraries down different texts.
Workload decode(const Gpt2Size& size) {
  DataStream stream;
  const LanguageModel model = drawn_gpt2(size, lull::bf16, stream).first;
  const int64_t prompt = size.time / 4, count = size.time / 8;
  const Tensor tokens = integers(stream, {1, prompt + count}, size.vocabulary);
  const auto cache = std::make_shared<lull::models::Cache>();
  const auto feed = [=](int64_t first, int64_t end) {
    const lull::NoGrad no_grad;
    for (lull::KeyValueCache& layer : cache->layers) layer.truncate(first);
    return model(tokens[{Slice{}, Slice{first, end}}], {.last_only = true, .cache = cache.get()});
  };
  eval(feed(0, prompt));
  const auto logits_at = [=](int i) { return feed(prompt + i % count, prompt + i % count + 1); };
  return {.step =
              [=](int i) {
                const lull::Step step;
                return logsumexp(logits_at(i)).item<float>();
              },
          .evidence = [=] { return Tensors{logits_at(0)}; }};
}

Workload gpt2(const Gpt2Size& size) {
  constexpr int batches = 64;
  DataStream stream;
  const auto drawn = drawn_gpt2(size, lull::f32, stream);
  const LanguageModel& model = drawn.first;
  const lull::Variables& variables = drawn.second;
  const Tensor tokens = integers(stream, {batches, size.batch, size.time + 1}, size.vocabulary);

  const auto loss_at = [=](int i) {
    using lull::ellipsis;
    const lull::Autocast mixed(lull::bf16);
    const Tensor text = tokens[i % batches];
    return cross_entropy(model(text[{ellipsis, Slice{0, -1}}]), text[{ellipsis, Slice{1, {}}}]);
  };
  return {
      .step =
          [=, adam = lull::optim::AdamW(variables, {.learning_rate = 1e-4})](int i) mutable {
            const lull::Step step;
            const Tensor loss = loss_at(i);
            adam.minimize(loss);
            return loss.item<float>();
          },
      .evidence = [=] { return sampled(gradients(loss_at(0), variables)); },
  };
}

}  // namespace

std::map<std::string, WorkloadSpec> gpu_workloads(bool small) {
  if (small) {
    return {
        {"decode", {[] { return decode({97, 16, 32, 2, 2, 1}); }, 3}},
        {"resnet50", {[] { return resnet({{1, 1}, 8, 16, 8}); }, 3}},
        {"gpt2", {[] { return gpt2({97, 16, 32, 2, 2, 2}); }, 3}},
        {"pointwise", {[] { return pointwise(1, 1 << 12); }, 3}},
        {"pointwise_large", {[] { return pointwise(4, 1 << 12); }, 3}},
    };
  }
  return {
      {"decode", {[] { return decode({50257, 1024, 768, 12, 12, 1}); }, 128}},
      {"resnet50", {[] { return resnet({{3, 4, 6, 3}, 64, 224, 64}); }, 4}},
      {"gpt2", {[] { return gpt2({50257, 1024, 768, 12, 12, 16}); }, 4}},
      {"pointwise_large", {[] { return pointwise(64, 1 << 22); }, 16}},
  };
}

}  // namespace bench
