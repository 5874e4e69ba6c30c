// Continues a prompt with GPT-2, or fine-tunes it on a text file.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "examples/common/fetch.h"
#include "examples/common/files.h"
#include "examples/common/flags.h"
#include "lull/lull.h"
#include "lull/models.h"
#include "lull/mpi.h"

namespace examples {
namespace {

namespace distributed = lull::distributed;
namespace fs = std::filesystem;
using lull::Tensor;
using lull::models::LanguageModel;

constexpr char summary[] =
    "Continues the prompt with GPT-2, after fine-tuning it if asked to. Put \"--\" before a prompt "
    "that starts with a dash.";
constexpr char default_prompt[] = "Alan Turing theorized that computers would one day become";

struct Training {
  fs::path text, folder;
  int steps = 50;
  int64_t batch = 2;      // Of each rank.
  int64_t context = 128;  // Tokens in each example; fewer if the text or the model allows no more.
  double learning_rate = 5e-5;
};

struct Request {
  std::string model = "openai-community/gpt2";
  std::optional<std::string> prompt;
  int seed = 0;
  lull::models::GenerateOptions sampling = {.max_tokens = 64, .top_k = 50};
  std::optional<Training> training;
};

// Empty if the help was asked for.
std::optional<Request> parse_request(Flags& flags, int argc, const char* const* argv) {
  Request request;
  Training training;
  std::string prompt = default_prompt;
  flags.add("PROMPT", prompt, "the text to continue");
  flags.add("--model", request.model,
            "a folder, or a model on Hugging Face, which is fetched once");
  flags.add("--tokens", request.sampling.max_tokens, 1, "the most tokens to add");
  flags.add("--temperature", request.sampling.temperature,
            "0 takes the likeliest token, and more samples (1 with --top-k)");
  flags.add("--top-k", request.sampling.top_k, 0,
            "sample among so many of the likeliest tokens, or among all if 0");
  flags.add("--seed", request.seed, 0, "for sampling and fine-tuning");
  flags.add("--fine-tune", training.text, "train on this UTF-8 text");
  flags.add("--save", training.folder,
            "the folder for the result, which --model and transformers both load");
  flags.add("--steps", training.steps, 1, "updates");
  flags.add("--batch", training.batch, 1, "examples in each update, for each process under mpirun");
  flags.add("--context", training.context, 1, "tokens in each example");
  flags.add("--learning-rate", training.learning_rate, "at the first step");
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

// On random windows. The optimizer is that of transformers' Trainer.
void fine_tune(const LanguageModel& model, const Tensor& text, const Training& options) {
  const int64_t context = std::min({options.context, model.context(), text.size() - 1});
  distributed::DataParallel adam(
      lull::optim::AdamW(model.parameters().trainable(), {.weight_decay = 0, .max_norm = 1}),
      {.shard_state = true});
  const lull::optim::Schedule rate =
      lull::optim::linear_decay(options.learning_rate, options.steps);
  const int64_t tokens = distributed::world_size() * options.batch * context;
  lull::ProgressBar progress(options.steps * tokens,
                             {.unit = "tokens", .averages = false, .log_seconds = 0});
  for (int i = 0; i < options.steps; ++i) {
    const lull::Step step;
    const Tensor places =
        lull::random::integers(text.size() - context, {options.batch, 1}) + lull::arange(context);
    const Tensor loss = cross_entropy(model(text[places], {.training = true}), text[places + 1]);
    adam.set_learning_rate(rate(i));
    adam.minimize(loss);
    const double mean_loss = distributed::all_reduce(loss, distributed::Combine::mean).item();
    if (!std::isfinite(mean_loss)) {
      throw std::runtime_error("the loss is no longer finite; try a lower --learning-rate");
    }
    progress.advance(tokens, {{"loss", mean_loss}});
  }
}

void train_and_save(const LanguageModel& model, const std::string& text, const Training& training) {
  const std::vector<int64_t> tokens = model.tokenizer().encode(text);
  if (tokens.size() < 2) throw_file_error(training.text, " has fewer than two tokens");
  // Better to learn of a bad folder before the training than after it.
  std::error_code ignored;
  create_directories(training.folder, ignored);
  if (!is_directory(training.folder) || access(training.folder.c_str(), W_OK) != 0) {
    throw_file_error("cannot write to the folder ", training.folder);
  }
  const bool leads = distributed::rank() == 0;
  if (leads) std::cerr << "Training on " << tokens.size() << " tokens\n";
  fine_tune(model, lull::from_data(tokens, {tokens.size()}), training);
  if (!leads) return;
  model.save(training.folder);
  std::cerr << "Saved in " << training.folder.string() << "\n";
}

void continue_prompt(const LanguageModel& model, const std::vector<int64_t>& prompt,
                     lull::models::GenerateOptions options) {
  const auto start = std::chrono::steady_clock::now();
  options.on_text = [](int64_t, std::string_view text) { std::cout << text << std::flush; };
  std::cout << model.tokenizer().decode_with_special(prompt) << std::flush;
  const int64_t count = std::ssize(model.generate(prompt, options));
  std::cout << '\n' << std::flush;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::fprintf(stderr, "%d tokens, %.1f a second%s\n", static_cast<int>(count),
               count / time.count(),
               count == options.max_tokens                    ? ""
               : std::ssize(prompt) + count > model.context() ? "; the model's context is full"
                                                              : "; the model ended the text");
}

void run(const Request& request) {
  const std::string text = request.training ? read_file(request.training->text) : "";
  const LanguageModel model(model_name(request.model), {.dtype = lull::f32});
  const std::vector<int64_t> prompt = model.tokenizer().encode(request.prompt.value_or(""));
  if (request.prompt) model.generate(prompt, {.max_tokens = 0});  // Checks it, before any training.
  distributed::seed(request.seed);
  if (request.training) train_and_save(model, text, *request.training);
  if (request.prompt && distributed::rank() == 0) continue_prompt(model, prompt, request.sampling);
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
