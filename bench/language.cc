// lull's side of bench/compare language. Each command prints one report.
//
//   speed MODEL TYPE     a start, a prompt of 256 tokens, and tokens after 256 and after 2,048
//   divergence MODEL TYPE TEXT   from the f32 model's predictions, as llama-perplexity takes it
//   tokenize MODEL - TEXT        a whole text, and its lines one by one
//   encode MODEL TYPE    an encoder on one text of 32 tokens, and on 16 of 128
//   lora MODEL TYPE      steps on 2 texts of 128 tokens
//
// TYPE is f32, bf16, 8 or 4, or "stored".
#include <array>
#include <exception>
#include <fstream>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "bench/report.h"
#include "lull/models.h"

namespace {

using bench::milliseconds_of;
using bench::Report;
using lull::Tensor;
using lull::models::LanguageModel;
using Tokens = std::vector<int64_t>;

lull::models::LoadOptions options_for(const std::string& type) {
  if (type == "8" || type == "4") return {.quantize = {{.bits = std::stoi(type)}}};
  if (type == "stored") return {};
  return {.dtype = type == "f32" ? lull::f32 : lull::bf16};
}

// Of "VmRSS" or "VmHWM".
double megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == field + ":") status >> kilobytes;
  }
  return kilobytes * 1024 / 1e6;
}

Tokens random_tokens(int64_t count) {
  return lull::random::integers(20'000, {count}).to_vector<int64_t>();
}

Report speed(const std::string& name, const std::string& type) {
  Report report;
  std::optional<LanguageModel> model;
  report["start_ms"] = {milliseconds_of([&] {
    model.emplace(name, options_for(type));
    model->generate_text("The capital of France is", {.max_tokens = 1});
  })};
  report["weights_mb"] = {static_cast<double>(lull::memory().bytes) / 1e6};
  const bool is_large = report["weights_mb"][0] > 600;
  for (int i = 0; i < (is_large ? 2 : 6); ++i) {
    const Tokens prompt = random_tokens(256);
    report["prompt_ms"].push_back(
        milliseconds_of([&] { model->generate(prompt, {.max_tokens = 1}); }));
  }
  for (const int depth : {256, 2048}) {
    const std::string at = std::to_string(depth);
    lull::models::Cache cache;
    auto last = std::chrono::steady_clock::now();
    const auto note = [&](int64_t, int64_t) {
      const auto now = std::chrono::steady_clock::now();
      report["token_ms_" + at].push_back(
          std::chrono::duration<double, std::milli>(now - std::exchange(last, now)).count());
    };
    model->generate(random_tokens(depth), {.max_tokens = is_large ? 17 : 65,
                                           .stop_tokens = Tokens(),
                                           .on_token = note,
                                           .cache = &cache});
    const Tensor keys = cache.layers[0].read().keys;
    report["cache_mb_" + at] = {2.0 * cache.layers.size() * keys.size() *
                                (keys.dtype() == lull::f32 ? 4 : 2) / 1e6};
    report["peak_mb_" + at] = {megabytes("VmHWM")};
  }
  return report;
}

std::string text_of(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

// The mean over the second half of each whole chunk.
Report divergence(const std::string& name, const std::string& type, const std::string& path) {
  constexpr int64_t kChunk = 512;
  const LanguageModel exact(name, {.dtype = lull::f32}), rough(name, options_for(type));
  const Tokens all = exact.tokenizer().encode(text_of(path));
  const lull::NoGrad no_grad;
  Report report;
  for (size_t first = 0; first + kChunk <= all.size(); first += kChunk) {
    const lull::Step step;
    const Tensor tokens = lull::from_data(std::span(all).subspan(first, kChunk), {1, kChunk});
    const auto predictions = [&](const LanguageModel& model) {
      lull::models::Cache cache;  // As in generation, which may keep it in fewer bits.
      return log_softmax(model(tokens, {.cache = &cache})[{0, lull::Slice{kChunk / 2, -1}}]);
    };
    const Tensor p = predictions(exact);
    report["divergence"].push_back(mean(sum(exp(p) * (p - predictions(rough)), -1)).item());
  }
  return report;
}

Report tokenize(const std::string& name, const std::string& path) {
  const lull::models::Tokenizer tokenizer(name);
  const std::string text = text_of(path);
  Report report;
  for (int i = 0; i < 3; ++i) {
    report["whole_ms"].push_back(
        milliseconds_of([&] { report["tokens"] = {1.0 * tokenizer.encode(text).size()}; }));
    std::istringstream lines(text);
    report["lines_ms"].push_back(milliseconds_of([&] {
      for (std::string line; std::getline(lines, line);) tokenizer.encode(line);
    }));
  }
  return report;
}

Report encode(const std::string& name, const std::string& type) {
  const lull::models::Encoder encoder(name, options_for(type));
  const lull::NoGrad no_grad;
  Report report;
  for (const auto& [batch, time, count] : {std::array{1, 32, 100}, {16, 128, 8}}) {
    for (int i = 0; i < count; ++i) {
      const lull::Step step;
      const Tensor tokens = lull::from_data(random_tokens(batch * time), {batch, time});
      report["ms_" + std::to_string(batch)].push_back(
          milliseconds_of([&] { eval(encoder(tokens)); }));
    }
  }
  report["states"] = encoder(expand_dims(lull::arange(1000, 1032), 0))[{0, 5}].to_vector<double>();
  return report;
}

Report lora(const std::string& name, const std::string& type) {
  const LanguageModel model(name, options_for(type));
  lull::optim::AdamW adam(model.add_adapters());
  Report report;
  for (int i = 0; i < 6; ++i) {
    report["ms"].push_back(milliseconds_of([&] {
      const lull::Step step;
      const Tensor tokens = reshape((lull::arange(2 * 129) * 7919 + i) % 20'000, {2, 129});
      const Tensor loss =
          cross_entropy(model(tokens[{lull::Slice{}, lull::Slice{0, -1}}], {.training = true}),
                        tokens[{lull::Slice{}, lull::Slice{1, {}}}]);
      adam.minimize(loss);
      report["losses"].push_back(loss.item());
    }));
  }
  report["peak_mb"] = {megabytes("VmHWM")};
  return report;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv, argv + argc);
  const std::string &command = words.at(1), &name = words.at(2), &type = words.at(3);
  bench::print_report(command == "speed"      ? speed(name, type)
                      : command == "encode"   ? encode(name, type)
                      : command == "lora"     ? lora(name, type)
                      : command == "tokenize" ? tokenize(name, words.at(4))
                                              : divergence(name, type, words.at(4)));
  return 0;
} catch (const std::exception& error) {
  std::cerr << "language: " << error.what() << "\n";
  return 1;
}
