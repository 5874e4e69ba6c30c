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

#include "examples/files.h"
#include "examples/flags.h"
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

constexpr char usage[] = R"(Usage: gpt2 [FLAG...] [PROMPT]
       gpt2 [FLAG...] --fine-tune FILE --save DIR [PROMPT]

Continues the prompt with GPT-2, after fine-tuning it if asked to. Put "--" before a prompt that
starts with a dash.

  --model NAME       a folder, or a model on Hugging Face, which is fetched once into $LULL_CACHE
                     or ~/.cache/lull (default: openai-community/gpt2)
  --tokens N         the most tokens to add (default: 64)
  --temperature T    0 takes the likeliest token, and more samples (default: 0, or 1 with --top-k)
  --top-k K          sample among the K likeliest tokens, or among all if 0 (default: 50)
  --seed N           for sampling and fine-tuning (default: 0)
  --device D         cpu, cuda or cuda:N (default: a GPU if there is one)

  --fine-tune FILE   train on this UTF-8 text
  --save DIR         the folder for the result, which --model and transformers both load
  --steps N          updates (default: 50)
  --batch N          examples in each update, for each process under mpirun (default: 2)
  --context N        tokens in each example (default: 128)
  --learning-rate R  at the first step (default: 5e-5)
  --help             print this text
)";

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

std::optional<Training> parse_training(const Flags& flags) {
  if (!flags.values.contains("--fine-tune")) {
    for (const std::string name :
         {"--save", "--steps", "--batch", "--context", "--learning-rate"}) {
      if (flags.values.contains(name)) throw std::invalid_argument(name + " needs --fine-tune");
    }
    return std::nullopt;
  }
  if (!flags.values.contains("--save")) throw std::invalid_argument("--fine-tune needs --save");
  return Training{.text = users_path(flags.values.at("--fine-tune")),
                  .folder = users_path(flags.values.at("--save")),
                  .options = {.steps = integer_flag(flags, "--steps", 50, 1),
                              .batch = integer_flag(flags, "--batch", 2, 1),
                              .context = integer_flag(flags, "--context", 128, 1),
                              .learning_rate = number_flag(flags, "--learning-rate", 5e-5)}};
}

Request parse_request(const Flags& flags) {
  const double temperature = flags.values.contains("--top-k") ? 1 : 0;
  Request request = {.model = text_flag(flags, "--model", default_gpt2),
                     .tokens = integer_flag(flags, "--tokens", 64, 1),
                     .seed = integer_flag(flags, "--seed", 0, 0),
                     .sampling = {.temperature = number_flag(flags, "--temperature", temperature),
                                  .top_k = integer_flag(flags, "--top-k", 50, 0)},
                     .training = parse_training(flags)};
  if (!flags.operands.empty()) {
    request.prompt = flags.operands[0];
    if (request.prompt->empty()) throw std::invalid_argument("the prompt is empty");
  } else if (!request.training) {
    request.prompt = default_prompt;
  }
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
  const examples::Flags flags = examples::parse_flags(
      argc, argv,
      {"--model", "--tokens", "--temperature", "--top-k", "--seed", "--fine-tune", "--save",
       "--steps", "--batch", "--context", "--learning-rate", "--device"},
      1);
  if (flags.help) {
    std::cout << examples::usage;
  } else {
    lull::distributed::init();
    const lull::Defaults on(examples::device_flag(flags));
    examples::run(examples::parse_request(flags));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "gpt2: " << error.what() << "\n";
  return 1;
}
