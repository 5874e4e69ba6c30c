// Trains low-rank adapters over a quantized language model, on random windows of a text.
#include <algorithm>
#include <cstdio>
#include <iostream>

#include "examples/common/fetch.h"
#include "examples/common/files.h"
#include "examples/common/flags.h"
#include "lull/models.h"

int main(int argc, char** argv) try {
  examples::Flags flags("lora", "Fine-tunes adapters over a quantized model, and saves them.");
  std::filesystem::path file, out = examples::users_path("adapters.safetensors");
  std::string name = "HuggingFaceTB/SmolLM2-135M-Instruct";
  int bits = 4, steps = 40;
  flags.add("TEXT", file, "a UTF-8 file to learn from");
  flags.require("TEXT");
  flags.add("--model", name, "a folder, a GGUF file, or a model on Hugging Face");
  flags.add("--bits", bits, 4, "of each weight: 4 or 8");
  flags.add("--steps", steps, 1, "updates");
  flags.add("--save", out, "the file for the adapters");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());

  const lull::models::LanguageModel model(examples::model_name(name),
                                          {.quantize = {{.bits = bits}}});
  const std::vector<int64_t> tokens = model.tokenizer().encode(examples::read_file(file));
  if (tokens.size() < 2) examples::throw_file_error(file, " has fewer than two tokens");
  const lull::Tensor text = lull::from_data(tokens, {tokens.size()});
  const int64_t window = std::min({int64_t{128}, model.context(), text.size() - 1});
  lull::optim::AdamW adam(model.add_adapters({.rank = 8}), {.learning_rate = 1e-3, .max_norm = 1});
  lull::ProgressBar progress(steps, {.stream = stdout, .averages = false, .log_seconds = 0});
  for (int i = 0; i < steps; ++i) {
    const lull::Step step;
    const lull::Tensor places =
        lull::random::integers(text.size() - window, {2, 1}) + lull::arange(window);
    const lull::Tensor loss =
        cross_entropy(model(text[places], {.training = true}), text[places + 1]);
    adam.minimize(loss);
    progress.advance(1, {{"loss", loss.item()}});
  }
  lull::save(out, model.parameters().trainable_state());
  return 0;
} catch (const std::exception& error) {
  std::cerr << "lora: " << error.what() << "\n";
  return 1;
}
