// Times GPT-2's greedy decoding as //examples:gpt2 does it: one text in a new process, so that no
// length of the cache comes twice. bench/peers/pretrained.py is PyTorch's side.
//
// Usage: decode [--model NAME] [--tokens N]
#include <cstdint>
#include <exception>
#include <iostream>
#include <vector>

#include "bench/report.h"
#include "examples/common/flags.h"
#include "examples/text/decoding.h"
#include "examples/text/gpt2_files.h"
#include "lull/lull.h"

namespace {

// Each token reads all weights but the table of positions, and the keys and values so far.
double bytes_read(const examples::Gpt2& model, int64_t positions) {
  int64_t floats = 2 * model.config.n_layer * positions * model.config.n_embd;
  for (const lull::Variable& variable : model.parameters.trainable()) {
    if (!variable.is(model.wpe.weight)) floats += variable.size();
  }
  return 4.0 * floats;
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("decode", "Times GPT-2's greedy decoding.");
  std::string name = examples::default_gpt2;
  int count = 128;
  flags.add("--model", name, "a folder, or a model on Hugging Face");
  flags.add("--tokens", count, 1, "how many to add");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.given("--device") ? flags.device() : lull::Device::cpu());
  const examples::Gpt2 model = examples::load_gpt2(examples::find_gpt2(name));

  // "Alan Turing theorized that computers would one day become"
  std::vector<int> unseen = {36235, 39141, 18765, 1143, 326, 9061, 561, 530, 1110, 1716};
  examples::Gpt2Cache cache;
  examples::Choice choice;
  bench::Report report;
  for (int i = 0; i < count; ++i) {
    const int64_t plans = lull::stats().plans_built;
    report["ms"].push_back(
        bench::milliseconds_of([&] { choice = next_token(model, unseen, cache); }));
    report["plans"].push_back(lull::stats().plans_built - plans);
    report["bytes"].push_back(bytes_read(model, cache.front().size()));
    report["choices"].push_back(choice.token);
    unseen = {choice.token};
  }
  report["logits"] = choice.logits.to_vector<double>();
  bench::print_report(report);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "decode: " << error.what() << "\n";
  return 1;
}
