#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "lull/models.h"
#include "models/files/source.h"
#include "models/lazy_tokenizer.h"
#include "models/networks/network.h"

namespace lull::models {

using namespace detail;

namespace detail {

// A batch of texts has so many tokens, with its padding. Its lengths are multiples, for fewer
// plans.
constexpr int64_t kBatchTokens = 1024, kLengthStep = 8;

// What sentence-transformers' files say.
struct SentenceSettings {
  std::string pooling = "mean";
  bool normalizes = false;
  int64_t length = std::numeric_limits<int32_t>::max();
};

std::string PoolingOf(const Json& config) {
  std::string mode = Get<std::string>(config, "pooling_mode", "");
  for (const auto& [key, value] : config.items()) {
    if (key.starts_with("pooling_mode_") && value == true)
      mode += key.substr(std::string_view("pooling_mode_").size());
  }
  for (const std::string known : {"mean", "cls", "max"}) {
    if (mode == known || mode == known + "_token" || mode == known + "_tokens") return known;
  }
  Refuse("the pooling ", Shown(mode), " is not supported");
}

SentenceSettings SentenceSettingsOf(const Source& source) {
  SentenceSettings settings;
  const auto list = source.Find("modules.json");
  if (!list) return settings;
  Reading(*list, [&] {
    for (const Json& module : ReadJson(*list)) {
      const auto type = Get<std::string>(module, "type");
      if (type.ends_with(".Pooling")) {
        settings.pooling =
            PoolingOf(ReadJson(source.Require(Get<std::string>(module, "path") + "/config.json")));
      } else if (type.ends_with(".Normalize")) {
        settings.normalizes = true;
      } else if (!type.ends_with(".Transformer")) {
        Refuse("the module ", Shown(type), " is not supported");
      }
    }
    const Json config = source.FindJson("sentence_bert_config.json");
    RequireIfPresent(config, "do_lower_case", false);
    settings.length = GetSize(config, "max_seq_length", settings.length);
  });
  return settings;
}

}  // namespace detail

struct Encoder::State {
  std::string name;
  Parameters parameters;
  EncoderNetwork network;
  SentenceSettings sentences;
  LazyTokenizer tokenizer;
};

Encoder::Encoder(std::string_view name, LoadOptions options) : state_(std::make_shared<State>()) {
  const Source source(name);
  if (source.file()) Fail<FileError>("'", source.name(), "' is a file, but an Encoder is a folder");
  state_->name = source.name();
  const std::filesystem::path path = source.Require("config.json");
  const Json config = ReadJson(path);
  Reading(path, [&] {
    const auto type = Get<std::string>(config, "model_type");
    if (type != "bert" && type != "roberta" && type != "xlm-roberta" && type != "distilbert")
      Refuse("the model_type ", Shown(type),
             " is not supported; an Encoder is bert, roberta, xlm-roberta or distilbert");
    for (const char* key : {"quantization_config", "auto_map"})
      RequireIfPresent(config, key, nullptr);
    state_->sentences = SentenceSettingsOf(source);
    const Step step("load");
    Weights weights(BertWeights(source.OpenWeights(), type), options);
    state_->network = MakeBert(config, weights);
    weights.Finish();
    state_->parameters = weights.parameters();
  });
}

Tensor Encoder::operator()(Input tokens, const EncodeOptions& options) const {
  CheckTokens(tokens.tensor(), 0, context());
  const Defaults on(tokens.tensor().device());
  return state_->network.states(tokens.tensor(), options);
}

Tensor Encoder::pool(Input states, const Tensor& lengths) const {
  const Tensor& x = states.tensor();
  if (spec_of(x).shape->rank() != 3 ||
      (lengths.defined() && spec_of(lengths).shape != Shape{BatchFor(x)}))
    Fail<ShapeError>("pool: the states must be [batch, time, width], and the lengths [batch]");
  const Defaults on(x.device());
  const std::string& mode = state_->sentences.pooling;
  const Tensor counts = lengths.defined() ? expand_dims(lengths, 1) : full({1, 1}, x.size(1), i64);
  const Tensor is_text = expand_dims(arange(x.size(1)) < counts, 2);
  const Tensor pooled = mode == "cls" ? x[{Slice{}, 0}]
                        : mode == "max"
                            ? max(where(is_text, x, -std::numeric_limits<double>::infinity()), 1)
                            : sum(where(is_text, x, 0), 1) / maximum(counts, 1);
  return state_->sentences.normalizes ? pooled / maximum(l2_norm(pooled, 1, true), 1e-12) : pooled;
}

// The longest first, so that each batch has little padding.
Tensor Encoder::embed(const std::vector<std::string>& texts, EmbedOptions options) const {
  const int64_t most = options.truncate ? std::min(state_->sentences.length, context()) : context();
  std::vector<std::vector<int64_t>> all;
  for (const std::string& text : texts) {
    std::vector<int64_t>& tokens = all.emplace_back(tokenizer().encode(text));
    if (std::ssize(tokens) <= most) continue;
    if (!options.truncate) {
      Fail<ValueError>("embed: text ", all.size() - 1, " has ", tokens.size(),
                       " tokens, but the model's context is ", most,
                       "; EmbedOptions::truncate would cut it");
    }
    tokens.erase(tokens.begin() + most - 1, tokens.end() - 1);  // The last closes the text.
  }
  std::vector<int64_t> order(all.size()), places(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return all[i].size(); });

  const NoGrad no_grad;
  const Variable table = parameters().at("embeddings.word_embeddings.weight");
  const Defaults on(table.device());
  Tensors parts = {zeros({0, state_->network.width}, WideTypeOf(table))};
  for (int64_t first = 0, count = 0; first < std::ssize(all); first += count) {
    const Step step("embed");
    const int64_t longest = std::max<int64_t>(std::ssize(all[order[first]]), 1);
    const int64_t time =
        std::min((longest + kLengthStep - 1) / kLengthStep * kLengthStep, context());
    count = std::clamp<int64_t>(kBatchTokens / time, 1, std::ssize(all) - first);
    std::vector<int64_t> tokens(count * time, state_->network.padding), lengths;
    for (int64_t row = 0; row < count; ++row) {
      std::ranges::copy(all[order[first + row]], tokens.begin() + row * time);
      lengths.push_back(std::ssize(all[order[first + row]]));
      places[order[first + row]] = first + row;
    }
    const Tensor counts = from_data(lengths, {count});
    parts.push_back(
        keep(pool((*this)(from_data(tokens, {count, time}), {.lengths = counts}), counts)));
  }
  return take(concat(parts), from_data(places, {places.size()}));
}

Parameters Encoder::parameters() const { return state_->parameters; }

const Tokenizer& Encoder::tokenizer() const { return state_->tokenizer.Of(state_->name); }

int64_t Encoder::context() const { return state_->network.context; }

}  // namespace lull::models
