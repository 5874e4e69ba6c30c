// Continues a prompt with GPT-2, or fine-tunes it on a text file.
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples/common/files.h"
#include "examples/common/flags.h"
#include "examples/text/decoding.h"
#include "examples/text/fine_tuning.h"
#include "examples/text/gpt2_files.h"
#include "examples/text/tokenizer.h"
#include "examples/text/utf8.h"
#include "lull/lull.h"
#include "lull/mpi.h"

namespace examples {
namespace {

namespace fs = std::filesystem;

constexpr char summary[] =
    "Continues the prompt with GPT-2, after fine-tuning it if asked to. Put \"--\" before a prompt "
    "that starts with a dash.";
constexpr char default_prompt[] = "Alan Turing theorized that computers would one day become";

struct Training {
  fs::path text, folder;
  FineTuning options;
};

struct Request {
  std::string model;
  std::optional<std::string> prompt;
  int tokens, seed;
  Sampling sampling;
  std::optional<Training> training;
};

// Empty if the help was asked for.
std::optional<Request> parse_request(Flags& flags, int argc, const char* const* argv) {
  Request request = {
      .model = default_gpt2, .tokens = 64, .seed = 0, .sampling = {.temperature = 0, .top_k = 50}};
  Training training = {.options = {.steps = 50, .batch = 2, .context = 128, .learning_rate = 5e-5}};
  std::string prompt = default_prompt;
  flags.add("PROMPT", prompt, "the text to continue");
  flags.add("--model", request.model,
            "a folder, or a model on Hugging Face, which is fetched once into $LULL_CACHE or "
            "~/.cache/lull");
  flags.add("--tokens", request.tokens, 1, "the most tokens to add");
  flags.add("--temperature", request.sampling.temperature,
            "0 takes the likeliest token, and more samples (1 with --top-k)");
  flags.add("--top-k", request.sampling.top_k, 0,
            "sample among so many of the likeliest tokens, or among all if 0");
  flags.add("--seed", request.seed, 0, "for sampling and fine-tuning");
  flags.add("--fine-tune", training.text, "train on this UTF-8 text");
  flags.add("--save", training.folder,
            "the folder for the result, which --model and transformers both load");
  flags.add("--steps", training.options.steps, 1, "updates");
  flags.add("--batch", training.options.batch, 1,
            "examples in each update, for each process under mpirun");
  flags.add("--context", training.options.context, 1, "tokens in each example");
  flags.add("--learning-rate", training.options.learning_rate, "at the first step");
  flags.require_with("--fine-tune", "--save");
  for (const char* name : {"--save", "--steps", "--batch", "--context", "--learning-rate"})
    flags.require_with(name, "--fine-tune");
  if (!flags.parse(argc, argv)) return std::nullopt;

  if (prompt.empty()) throw std::invalid_argument("the prompt is empty");
  if (flags.given("--top-k") && !flags.given("--temperature")) request.sampling.temperature = 1;
  if (flags.given("--fine-tune")) request.training = training;
  if (flags.given("PROMPT") || !request.training) request.prompt = prompt;
  return request;
}

std::vector<int> encode_prompt(const Tokenizer& tokenizer, const std::string& prompt,
                               int64_t context) {
  const std::vector<int> tokens = encode(tokenizer, prompt);
  if (std::ssize(tokens) > context) {
    throw std::invalid_argument("the prompt has " + std::to_string(tokens.size()) +
                                " tokens, but the model's context is " + std::to_string(context));
  }
  return tokens;
}

void train_and_save(const Gpt2& model, const Tokenizer& tokenizer, const fs::path& source,
                    const std::string& text, const Training& training) {
  const std::vector<int> tokens = encode(tokenizer, text);
  if (tokens.size() < 2) throw_file_error(training.text, " has fewer than two tokens");
  // Better to learn of a bad folder before the training than after it.
  std::error_code ignored;
  create_directories(training.folder, ignored);
  if (!is_directory(training.folder) || access(training.folder.c_str(), W_OK) != 0) {
    throw_file_error("cannot write to the folder ", training.folder);
  }
  const bool leads = lull::distributed::rank() == 0;
  if (leads) std::cerr << "Training on " << tokens.size() << " tokens\n";
  fine_tune(model, tokens, training.options);
  if (!leads) return;
  save_gpt2(model, source, training.folder);
  std::cerr << "Saved in " << training.folder.string() << "\n";
}

// Writes each character as soon as it is whole.
void continue_prompt(const Gpt2& model, const Tokenizer& tokenizer, std::vector<int> unseen,
                     const Request& request) {
  const auto start = std::chrono::steady_clock::now();
  // The last token needs no position, since nothing follows it.
  const int64_t room = model.config.n_positions - std::ssize(unseen) + 1;
  Gpt2Cache cache;
  std::string pending;
  int count = 0;
  std::cout << *request.prompt << std::flush;
  for (; count < request.tokens && count < room; ++count) {
    const int token = next_token(model, unseen, cache, request.sampling).token;
    if (token == model.config.eos_token_id) break;
    pending += token_bytes(tokenizer, token);
    std::cout << take_text(pending, false) << std::flush;
    unseen = {token};
  }
  std::cout << take_text(pending, true) << '\n' << std::flush;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::fprintf(stderr, "%d tokens, %.1f a second%s\n", count, count / time.count(),
               count == request.tokens ? ""
               : count == room         ? "; the model's context is full"
                                       : "; the model ended the text");
}

void run(const Request& request) {
  const std::string text = request.training ? read_file(request.training->text) : "";
  const fs::path folder = find_gpt2(request.model);
  const Tokenizer tokenizer = load_tokenizer(folder);
  const Gpt2 model = load_gpt2(folder);
  const std::vector<int> prompt =
      encode_prompt(tokenizer, request.prompt.value_or(""), model.config.n_positions);
  lull::distributed::seed(request.seed);
  if (request.training) train_and_save(model, tokenizer, folder, text, *request.training);
  if (request.prompt && lull::distributed::rank() == 0)
    continue_prompt(model, tokenizer, prompt, request);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) try {
  examples::Flags flags("gpt2", examples::summary);
  const std::optional<examples::Request> request = examples::parse_request(flags, argc, argv);
  if (!request) return 0;
  lull::distributed::init();
  const lull::Defaults on(flags.device());
  examples::run(*request);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "gpt2: " << error.what() << "\n";
  return 1;
}
