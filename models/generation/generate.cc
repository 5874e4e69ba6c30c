#include "models/generation/generate.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "models/files/json.h"
#include "models/generation/text_stream.h"

namespace lull::models::detail {
namespace {

using Tokens = std::vector<int64_t>;

// A prompt runs so many tokens at a time, which bounds its temporaries.
constexpr int64_t kPromptChunk = 256;
// Room is reserved for so many new tokens at most.
constexpr int64_t kMaxReserved = 256;

void CheckRequest(const Generator& model, const std::vector<Tokens>& prompts,
                  const GenerateOptions& options) {
  const auto fail = [](const auto&... parts) { Fail<ValueError>("generate: ", parts...); };
  if (options.max_tokens < 0) fail("max_tokens cannot be negative, but is ", options.max_tokens);
  if (options.top_k < 0) fail("top_k cannot be negative, but is ", options.top_k);
  if (!(options.temperature >= 0 && std::isfinite(options.temperature)))
    fail("the temperature must be finite and not negative, but is ", options.temperature);
  if (!(options.top_p > 0 && options.top_p <= 1))
    fail("top_p must lie in (0, 1], but is ", options.top_p);
  if (std::ranges::count(options.stop, "") > 0) fail("a stop string is empty");
  if (options.cache != nullptr && prompts.size() != 1)
    fail("a cache serves one prompt, but there are ", prompts.size());
  for (const Tokens& prompt : prompts) {
    if (prompt.empty()) fail("the prompt is empty");
    if (std::ssize(prompt) > model.context)
      fail("the prompt has ", prompt.size(), " tokens, but the model's context is ", model.context);
    for (const int64_t token : prompt) {
      if (token < 0 || token >= model.vocabulary)
        fail("token ", token, " is out of range for ", model.vocabulary, " tokens");
    }
  }
}

// As transformers does: the temperature, then top-k, and then top-p among those.
Tensor Sample(const Tensor& logits, const GenerateOptions& options) {
  // So that no temperature is low enough to give an infinity or 0 / 0.
  const double divisor = std::max<double>(options.temperature, std::numeric_limits<float>::min());
  const Tensor scores = (logits - max(logits, -1, true)) / divisor;
  const int64_t all = logits.shape()[-1],
                kept = options.top_k > 0 ? std::min(options.top_k, all) : all;
  if (kept == all && options.top_p == 1) return random::categorical(scores);
  auto [best, tokens] = topk(scores, kept);
  if (options.top_p < 1) {
    const Tensor shares = softmax(best);
    best = where(cumsum(shares, -1) - shares < options.top_p, best,
                 -std::numeric_limits<double>::infinity());
  }
  return squeeze(take_along_axis(tokens, expand_dims(random::categorical(best), -1), -1), -1);
}

// -1 for a row whose logits are no longer finite.
Tensor Choose(const Tensor& logits, const GenerateOptions& options) {
  const Tensor is_sound = isfinite(max(logits, -1));
  if (options.temperature == 0) return where(is_sound, argmax(logits), -1);
  return where(is_sound, Sample(where(expand_dims(is_sound, -1), logits, 0), options), -1);
}

// The prompts are padded on the left, so that all rows grow at the same place of the cache.
class Batch {
 public:
  Batch(const Generator& model, const std::vector<Tokens>& prompts, const GenerateOptions& options)
      : model_(model),
        prompts_(prompts),
        options_(options),
        cache_(options.cache != nullptr ? *options.cache : own_cache_),
        width_(std::ssize(std::ranges::max(prompts, {}, &Tokens::size))),
        results_(prompts.size()),
        is_done_(prompts.size()),
        rows_(prompts.size()) {
    std::iota(rows_.begin(), rows_.end(), 0);
    if (options.stop.empty() && !options.on_text) return;
    for (const Tokens& prompt : prompts)
      streams_.emplace_back(model.tokenizer(), prompt, options.stop);
  }

  std::vector<Tokens> Run() && {
    for (Tokens chosen = ReadPrompts();; chosen = Advance(chosen, 1, true)) {
      for (size_t i = 0; i < rows_.size(); ++i) Take(rows_[i], chosen[i]);
      const auto going = std::ranges::count(is_done_, false);
      if (going == 0) return std::move(results_);
      // Fewer rows need a new plan, so finished ones run on until they are half.
      if (2 * going <= std::ssize(rows_)) DropFinished(chosen);
    }
  }

 private:
  int64_t PaddingOf(int64_t row) const { return width_ - std::ssize(prompts_[row]); }

  // Returns how many of the prompt's tokens the cache has. The last is always run, for its logits.
  int64_t KeepSharedStart() {
    const Tokens& prompt = prompts_[0];
    int64_t shared = std::ranges::mismatch(cache_.tokens, prompt).in2 - prompt.begin();
    cache_.layers.resize(model_.layers);
    for (const KeyValueCache& layer : cache_.layers)
      shared = std::min({shared, layer.size(), width_ - 1});
    for (KeyValueCache& layer : cache_.layers) {
      layer.truncate(shared);
      layer.reserve(width_ + std::min(options_.max_tokens, kMaxReserved));
    }
    cache_.tokens.resize(shared);
    return shared;
  }

  Tokens ReadPrompts() {
    const int64_t chunk = std::max<int64_t>(kPromptChunk / std::ssize(rows_), 16);
    for (int64_t first = KeepSharedStart();; first += chunk) {
      const int64_t count = std::min(chunk, width_ - first);
      Tokens part;
      for (const int64_t row : rows_) {
        for (int64_t at = first - PaddingOf(row), end = at + count; at < end; ++at)
          part.push_back(at < 0 ? 0 : prompts_[row][at]);
      }
      const bool is_last = first + count == width_;
      if (Tokens chosen = Advance(part, count, is_last); is_last) return chosen;
    }
  }

  // Adds so many tokens of each row to the cache, and chooses the next ones if asked.
  Tokens Advance(const Tokens& tokens, int64_t count, bool chooses) {
    const NoGrad no_grad;
    const Defaults on(model_.device);
    const Step step("generate");
    const int64_t end = cache_.layers[0].size() + count;
    Tokens starts;
    for (const int64_t row : rows_) starts.push_back(std::min(PaddingOf(row), end));
    ForwardOptions pass{.last_only = true, .cache = &cache_};
    if (std::ranges::max(starts) > 0) pass.starts = from_data(starts, {starts.size()});
    Tensor next = model_.forward(from_data(tokens, {rows_.size(), count}), pass);
    Tokens chosen;
    if (chooses) {
      next = Choose(squeeze(next, 1), options_);
      chosen = next.to_vector<int64_t>();
    } else {
      eval(next);  // Or else all chunks would share one plan, and its memory.
    }
    if (options_.cache != nullptr)
      cache_.tokens.insert(cache_.tokens.end(), tokens.begin(), tokens.end());
    return chosen;
  }

  void Take(int64_t row, int64_t& token) {
    if (is_done_[row]) return void(token = 0);
    if (token < 0) Fail<ValueError>("generate: the model's logits are no longer finite");
    Tokens& result = results_[row];
    result.push_back(token);
    if (options_.on_token) options_.on_token(row, token);
    const bool is_stop = std::ranges::count(*options_.stop_tokens, token) > 0;
    // The last token needs no position, since nothing follows it.
    is_done_[row] = is_stop || std::ssize(result) == options_.max_tokens ||
                    std::ssize(prompts_[row]) + std::ssize(result) > model_.context;
    if (streams_.empty()) return;
    TextStream& stream = streams_[row];
    std::string text = is_stop ? "" : stream.Add(token);
    if (stream.has_stopped()) is_done_[row] = true;
    if (is_done_[row]) text += stream.Finish();
    if (options_.on_text && !text.empty()) options_.on_text(row, text);
  }

  void DropFinished(Tokens& chosen) {
    Tokens places;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (is_done_[rows_[i]]) continue;
      rows_[places.size()] = rows_[i];
      chosen[places.size()] = chosen[i];
      places.push_back(static_cast<int64_t>(i));
    }
    rows_.resize(places.size());
    chosen.resize(places.size());
    const Step step("generate");
    const Tensor kept = from_data(places, {places.size()}, model_.device);
    for (KeyValueCache& layer : cache_.layers) layer.reorder(kept);
  }

  const Generator& model_;
  const std::vector<Tokens>& prompts_;
  const GenerateOptions& options_;
  Cache own_cache_;
  Cache& cache_;
  int64_t width_;  // Of the longest prompt.
  // For each prompt.
  std::vector<Tokens> results_;
  std::vector<bool> is_done_;
  std::vector<TextStream> streams_;  // Empty if no text is needed.
  Tokens rows_;                      // The prompts that the cache has.
};

}  // namespace

std::vector<Tokens> Generate(const Generator& model, const std::vector<Tokens>& prompts,
                             const GenerateOptions& options) {
  CheckRequest(model, prompts, options);
  if (prompts.empty() || options.max_tokens == 0) return std::vector<Tokens>(prompts.size());
  return Batch(model, prompts, options).Run();
}

}  // namespace lull::models::detail
