// Times GPT-2's greedy decoding as //examples:gpt2 does it: one text in a new process, so that no
// length of the cache comes twice. bench/peers/pretrained.py is PyTorch's side.
//
// Usage: decode [--model NAME] [--tokens N]
#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <vector>

#include "bench/report.h"
#include "examples/common/fetch.h"
#include "examples/common/flags.h"
#include "lull/models.h"

namespace {

// Each token reads all weights but the table of positions, and the keys and values so far.
double bytes_read(const lull::Parameters& parameters, const lull::models::Cache& cache) {
  int64_t floats = 2 * std::ssize(cache.layers) * cache.layers[0].read().keys.size();
  for (const lull::Variable& variable : parameters.trainable()) {
    if (variable.name() != "wpe.weight") floats += variable.size();
  }
  return 4.0 * floats;
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("decode", "Times GPT-2's greedy decoding.");
  std::string name = "openai-community/gpt2";
  int count = 128;
  flags.add("--model", name, "a folder, or a model on Hugging Face");
  flags.add("--tokens", count, 1, "how many to add");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.given("--device") ? flags.device() : lull::Device::cpu());
  const lull::models::LanguageModel model(examples::model_name(name), {.dtype = lull::f32});

  // "Alan Turing theorized that computers would one day become"
  std::vector<int64_t> tokens = {36235, 39141, 18765, 1143, 326, 9061, 561, 530, 1110, 1716};
  lull::models::Cache cache;
  bench::Report report;
  auto start = std::chrono::steady_clock::now();
  const auto note = [&](int64_t, int64_t token) {
    report["ms"].push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
    report["bytes"].push_back(bytes_read(model.parameters(), cache));
    report["choices"].push_back(token);
    start = std::chrono::steady_clock::now();
  };
  model.generate(tokens, {.max_tokens = count,
                          .stop_tokens = std::vector<int64_t>(),
                          .on_token = note,
                          .cache = &cache});
  // Those from which the last was chosen.
  tokens = cache.tokens;
  report["logits"] =
      model(lull::from_data(tokens, {1, tokens.size()}), {.last_only = true}).to_vector<double>();
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "decode: " << error.what() << "\n";
  return 1;
}
