#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "lull/models.h"
#include "models/files/source.h"
#include "models/generation/generate.h"
#include "models/lazy_tokenizer.h"
#include "models/networks/network.h"

namespace lull::models {

using namespace detail;

namespace {

// Whether it is GPT-2, or else of the Llama family.
bool IsGpt2(const Json& config) {
  const auto type = Get<std::string>(config, "model_type");
  if (type != "gpt2" && type != "llama" && type != "mistral" && type != "qwen2" && type != "qwen3")
    Refuse("the model_type ", Shown(type),
           " is not supported; a LanguageModel is gpt2, llama, mistral, qwen2 or qwen3");
  for (const char* key : {"quantization_config", "auto_map"})
    RequireIfPresent(config, key, nullptr);
  return type == "gpt2";
}

void AddStopTokens(const Json& config, std::vector<int64_t>& tokens) {
  for (const Json& token : Field(config, "eos_token_id")) {
    if (!token.is_number_integer()) Refuse("eos_token_id cannot be ", Shown(token));
    tokens.push_back(token.get<int64_t>());
  }
}

// Some files have the table twice. As in transformers, a head that differs from it is not tied.
void SettleHead(NamedTensors& stored, Json& config) {
  const bool is_gpt2 = IsGpt2(config);
  const auto head = stored.find("lm_head.weight"),
             table = stored.find(is_gpt2 ? "wte.weight" : "model.embed_tokens.weight");
  if (head == stored.end() || table == stored.end() || !Get(config, "tie_word_embeddings", is_gpt2))
    return;
  const Tensor &a = head->second, &b = table->second;
  if (a.shape() == b.shape() && all_of(a == b).item<bool>()) return void(stored.erase(head));
  config["tie_word_embeddings"] = false;
}

// With adapters, all are dense and wide, since fewer bits would round much of the training away.
NamedTensors Merged(const Weights& weights) {
  NamedTensors values = weights.parameters().state();
  const auto is_adapter = [](const auto& entry) {
    return absl::StrContains(entry.first, ".lora_");
  };
  if (std::erase_if(values, is_adapter) == 0) return values;
  const DType wide = WideTypeOf(weights.layers().begin()->second.weight);
  for (auto& [name, x] : values) x = to_storage(x, Storage::dense).to(wide);
  for (const auto& [name, layer] : weights.layers()) {
    const auto& [down, up, scale] = *layer.adapter;
    if (down.defined()) values[name + ".weight"] += scale * matmul(up, down);
  }
  return values;
}

void CopyCompanions(const Source& source, const std::filesystem::path& folder) {
  source.Require("config.json");  // Its folder may be gone.
  std::string strays;
  for (const char* name : {"generation_config.json", "tokenizer.json", "tokenizer_config.json",
                           "special_tokens_map.json", "chat_template.jinja"}) {
    if (const auto path = source.Find(name, Offline::kAssumeAbsent)) {
      WriteText(folder / name, ReadText(*path));
    } else if (std::error_code unused; std::filesystem::exists(folder / name, unused)) {
      absl::StrAppend(&strays, " ", name);
    }
  }
  if (!strays.empty()) Fail<FileError>("files there from another model would change it:", strays);
}

std::string Collected(const GenerateOptions& options,
                      const std::function<void(GenerateOptions)>& generate) {
  std::string whole;
  GenerateOptions own = options;
  own.on_text = [&](int64_t row, std::string_view text) {
    whole += text;
    if (options.on_text) options.on_text(row, text);
  };
  generate(std::move(own));
  return whole;
}

}  // namespace

struct LanguageModel::State {
  void Build(std::optional<NamedTensors> stored, const LoadOptions& options) {
    const Step step("load");
    weights.emplace(std::move(stored), options, source && source->file());
    network = (IsGpt2(config) ? MakeGpt2 : MakeLlama)(config, *weights);
    weights->Finish();
    AddStopTokens(config, stop_tokens);
  }

  Device device() const { return weights->layers().begin()->second.weight.device(); }

  // It changes with any weight, and differs between models.
  uint64_t Stamp() const {
    uint64_t stamp = serial;
    for (const auto& [name, value] : weights->parameters().state())
      stamp = absl::HashOf(stamp, weights->parameters().at(name).version());
    return stamp;
  }

  // It does not look at the context, which a finished row of a batch may pass.
  Tensor Forward(const Tensor& tokens, const ForwardOptions& options) const {
    const Defaults on(tokens.device());
    Pass pass{options.training, options.cache, 0, options.starts};
    if (options.cache != nullptr) {
      options.cache->layers.resize(network.layers);
      pass.past = options.cache->layers[0].size();
    }
    if (pass.starts.defined())
      pass.positions = clip(arange(tokens.size(1)) + pass.past - expand_dims(pass.starts, -1), 0,
                            network.context - 1);
    const Tensor states = network.states(tokens, pass);
    return network.logits(options.last_only ? states[{Slice{}, Slice{-1, {}}}] : states);
  }

  static inline std::atomic<uint64_t> made = 0;
  const uint64_t serial = ++made;
  std::optional<Source> source;
  Json config;
  std::optional<Weights> weights;
  LanguageNetwork network;
  std::vector<int64_t> stop_tokens;
  LazyTokenizer tokenizer;
};

LanguageModel::LanguageModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

LanguageModel::LanguageModel(std::string_view name, LoadOptions options)
    : state_(std::make_shared<State>()) {
  const Source& source = state_->source.emplace(name);
  Json& config = state_->config;
  if (const auto& file = source.file()) {
    const Json keys = ReadGgufKeys(*file, /*with_merges=*/false);
    NamedTensors stored = load(*file);
    Reading(*file, [&] {
      config = ConfigOfGguf(keys, stored);
      NamedTensors renamed = GgufWeights(stored, config);
      stored.clear();
      state_->Build(std::move(renamed), options);
    });
    return;
  }
  const std::filesystem::path path = source.Require("config.json");
  config = ReadJson(path);
  Reading(path, [&] {
    NamedTensors stored =
        IsGpt2(config) ? Gpt2Weights(source.OpenWeights()) : LlamaWeights(source.OpenWeights());
    SettleHead(stored, config);
    state_->Build(std::move(stored), options);
  });
  if (const auto more = source.Find("generation_config.json"))
    Reading(*more, [&] { AddStopTokens(ReadJson(*more), state_->stop_tokens); });
}

LanguageModel LanguageModel::from_config(std::string_view json, LoadOptions options) {
  const auto state = std::make_shared<State>();
  Reading("the config", [&] {
    state->config = ParseJson(json);
    state->Build(std::nullopt, options);
  });
  return LanguageModel(state);
}

Tensor LanguageModel::operator()(Input tokens) const { return (*this)(tokens, {}); }

Tensor LanguageModel::operator()(Input tokens, const ForwardOptions& options) const {
  const bool has_past = options.cache != nullptr && !options.cache->layers.empty();
  CheckTokens(tokens.tensor(), has_past ? options.cache->layers[0].size() : 0, context());
  if (options.starts.defined() && options.starts.shape() != Shape{tokens.tensor().shape()[0]})
    Fail<ShapeError>("a model's starts must have one number for each row of its tokens");
  return state_->Forward(tokens.tensor(), options);
}

std::vector<std::vector<int64_t>> LanguageModel::generate_batch(
    const std::vector<std::vector<int64_t>>& prompts, GenerateOptions options) const {
  if (!options.stop_tokens) options.stop_tokens = state_->stop_tokens;
  if (options.cache != nullptr && options.cache->stamp != state_->Stamp())
    *options.cache = {.stamp = state_->Stamp()};
  // A special token has no text in which a stop string could be found.
  for (const std::string& stop : options.stop) {
    const std::optional<int64_t> token = tokenizer().id_of(stop);
    if (token && tokenizer().decode({&*token, 1}).empty()) options.stop_tokens->push_back(*token);
  }
  const LanguageNetwork& network = state_->network;
  return Generate({std::bind_front(&State::Forward, state_.get()),
                   std::bind_front(&LanguageModel::tokenizer, this), network.layers,
                   network.context, network.vocabulary, state_->device()},
                  prompts, options);
}

std::vector<int64_t> LanguageModel::generate(std::span<const int64_t> prompt,
                                             GenerateOptions options) const {
  return generate_batch({std::vector(prompt.begin(), prompt.end())}, std::move(options))[0];
}

std::string LanguageModel::generate_text(std::string_view prompt, GenerateOptions options) const {
  return Collected(
      options, [&](GenerateOptions own) { generate(tokenizer().encode(prompt), std::move(own)); });
}

std::string LanguageModel::chat(const std::vector<Message>& messages, GenerateOptions options,
                                const ChatOptions& format) const {
  return Collected(options, [&](GenerateOptions own) {
    generate(tokenizer().encode_chat(messages, format), std::move(own));
  });
}

Variables LanguageModel::add_adapters(const AdapterOptions& options) const {
  if (options.rank < 1 || !std::isfinite(options.alpha))
    Fail<ValueError>("add_adapters: the rank must be positive and alpha finite, but they are ",
                     options.rank, " and ", options.alpha);
  const std::map<std::string, Dense>& all = state_->weights->layers();
  std::map<std::string, Dense> chosen =
      options.layers.empty() ? all : std::map<std::string, Dense>();
  for (const std::string& end : options.layers) {
    const auto is_named = [&](const auto& layer) {
      return ("." + layer.first).ends_with("." + end);
    };
    if (std::ranges::none_of(all, is_named))
      Fail<ValueError>("add_adapters: no layer of the blocks has a name that ends in '", end,
                       "'; the first is ", all.begin()->first);
    std::ranges::copy_if(all, std::inserter(chosen, chosen.end()), is_named);
  }
  if (std::ranges::any_of(all,
                          [](const auto& layer) { return layer.second.adapter->down.defined(); }))
    Fail<ValueError>("add_adapters: the model has adapters already");
  parameters().freeze();
  const Step step("add_adapters");
  for (const auto& [name, layer] : chosen) {
    const Defaults like_the_layer({WideTypeOf(layer.weight), layer.weight.device()});
    const Shape& shape = layer.weight.shape();
    *layer.adapter = {
        nn::Linear(parameters() / name / "lora_A", shape[1], options.rank, {.bias = false}).weight,
        (parameters() / name / "lora_B").get("weight", {shape[0], options.rank}, init::zeros()),
        options.alpha / static_cast<double>(options.rank)};
  }
  return parameters().trainable();
}

void LanguageModel::save(const std::filesystem::path& folder) const {
  const std::optional<Source>& source = state_->source;
  if (source && source->file())
    Fail<ValueError>(
        "save: a model from GGUF has no folder's settings; save its parameters' trainable_state");
  const NoGrad no_grad;
  const Step step("save");
  const NamedTensors values = Merged(*state_->weights);
  Json config = state_->config;
  for (const char* key : {"dtype", "torch_dtype"}) config.erase(key);  // The weights know better.
  WriteText(folder / "config.json", config.dump(2));
  lull::save(folder / "model.safetensors", IsGpt2(config) ? Gpt2FileWeights(values) : values,
             {.metadata = {{"format", "pt"}}});
  if (!source) return;
  // Last, so that a failure does not cost the weights.
  try {
    CopyCompanions(*source, folder);
  } catch (const FileError& error) {
    Fail<FileError>("save: the weights are in '", folder.string(), "', but ", error.what());
  }
}

Parameters LanguageModel::parameters() const { return state_->weights->parameters(); }

const Tokenizer& LanguageModel::tokenizer() const {
  if (!state_->source) Fail<ValueError>("a model that is made from a config has no tokenizer");
  return state_->tokenizer.Of(state_->source->name());
}

int64_t LanguageModel::context() const { return state_->network.context; }

}  // namespace lull::models
