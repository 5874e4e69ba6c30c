// Talks with an instruction-tuned model: each line of standard input is a turn.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "examples/common/fetch.h"
#include "examples/common/flags.h"
#include "lull/models.h"

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

std::string reply(const lull::models::LanguageModel& model,
                  const std::vector<lull::models::Message>& messages,
                  lull::models::GenerateOptions options) {
  const Clock::time_point start = Clock::now();
  Clock::time_point first;
  int count = 0;
  options.on_token = [&](int64_t, int64_t) { first = count++ == 0 ? Clock::now() : first; };
  options.on_text = [](int64_t, std::string_view text) { std::cout << text << std::flush; };
  std::string text = model.chat(messages, options);
  std::cout << '\n' << std::flush;
  std::fprintf(stderr, "[%d tokens: the first after %.2f s, then %.0f a second]\n", count,
               Seconds(first - start).count(), (count - 1) / Seconds(Clock::now() - first).count());
  return text;
}

}  // namespace

int main(int argc, char** argv) try {
  examples::Flags flags("chat", "Talks with a language model. End with Ctrl-D.");
  std::string name = "HuggingFaceTB/SmolLM2-135M-Instruct", system;
  int bits = 0, seed = 0;
  lull::models::Cache cache;
  lull::models::GenerateOptions options{.max_tokens = 512, .cache = &cache};
  flags.add("--model", name,
            "a folder, a GGUF file, or a model on Hugging Face, which is fetched once");
  flags.add("--bits", bits, 0,
            "8 or 4 quantizes the weights, and 0 leaves them as they are stored");
  flags.add("--system", system, "instructions, in place of the model's own");
  flags.add("--tokens", options.max_tokens, 1, "the most in a reply");
  flags.add("--temperature", options.temperature, "0 takes the likeliest token, and more samples");
  flags.add("--top-k", options.top_k, 0,
            "sample among so many of the likeliest tokens, or among all if 0");
  flags.add("--top-p", options.top_p, "sample among the likeliest tokens that have this share");
  flags.add("--seed", seed, 0, "for sampling");
  if (!flags.parse(argc, argv)) return 0;
  const lull::Defaults on(flags.device());
  lull::models::LoadOptions loading;
  if (bits != 0) loading.quantize = {.bits = bits};
  const lull::models::LanguageModel model(examples::model_name(name), loading);
  lull::random::seed(seed);

  std::vector<lull::models::Message> messages;
  if (!system.empty()) messages.push_back({"system", system});
  for (std::string line;
       std::cerr << (isatty(STDIN_FILENO) != 0 ? "> " : ""), std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) continue;
    messages.push_back({"user", line});
    messages.push_back({"assistant", reply(model, messages, options)});
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "chat: " << error.what() << "\n";
  return 1;
}
