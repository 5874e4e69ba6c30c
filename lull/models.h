// Pretrained models of text: the target //:models, and lull-models to pkg-config. lull.h does not
// include this.
//
// A `name` is a folder, a GGUF file, or a repository on Hugging Face: OWNER/NAME, which may go on
// with @REVISION and then /FILE.gguf. Whatever is wrong with its files is a FileError.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lull/lull.h"

namespace lull::models {

// The path of a file of that folder or repository. Hugging Face's own cache keeps what is fetched.
std::filesystem::path find_file(std::string_view name, std::string_view file);

struct Message {
  std::string role, content;  // The roles are "system", "user" and "assistant".
};
struct ChatOptions {
  bool add_generation_prompt = true;  // Whether it ends by opening the assistant's turn.
  // More of the template's variables, as JSON: {{"enable_thinking", "false"}}.
  std::map<std::string, std::string> variables;
};

// A shared, thread-safe handle. The name may also be the path of a tokenizer.json.
class Tokenizer {
 public:
  explicit Tokenizer(std::string_view name);

  // As tokenizers' encode does, but it never pads or cuts. Broken UTF-8 counts as U+FFFD.
  std::vector<int64_t> encode(std::string_view text) const;
  // Without the tokens that the model puts around a text, such as [CLS].
  std::vector<int64_t> encode_bare(std::string_view text) const;
  // It leaves out special tokens. Bytes that make no character become U+FFFD.
  std::string decode(std::span<const int64_t> tokens) const;
  std::string decode_with_special(std::span<const int64_t> tokens) const;

  // The text that the model's chat template makes.
  std::string format_chat(const std::vector<Message>& messages,
                          const ChatOptions& options = {}) const;
  // Its tokens. What looks like a special token inside a message stays text.
  std::vector<int64_t> encode_chat(const std::vector<Message>& messages,
                                   const ChatOptions& options = {}) const;

  // One more than the highest id.
  int64_t size() const;
  std::optional<int64_t> id_of(std::string_view token) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct LoadOptions {
  std::optional<DType> dtype;  // By default, as stored.
  std::optional<QuantizeOptions> quantize;
};

// What a model has worked out for the tokens so far. It starts empty, and serves one model while
// that model's weights stay the same. generate starts it afresh if they have not.
struct Cache {
  std::vector<KeyValueCache> layers;
  std::vector<int64_t> tokens;  // Those that generate has put there.
  uint64_t stamp = 0;           // Of the weights with which it did.
};

struct ForwardOptions {
  bool training = false;   // Whether the model's dropout is on.
  bool last_only = false;  // Gives [batch, 1, vocabulary].
  Cache* cache = nullptr;  // The tokens follow those that it has seen, and are added to it.
  Tensor starts;           // [batch]: the tokens of padding on the left of each row.
};

struct GenerateOptions {
  int64_t max_tokens = 256;
  double temperature = 0, top_p = 1;  // A temperature of 0 is greedy.
  int64_t top_k = 0;
  // A row ends with the token that completes one of these. Its text ends before that string.
  std::vector<std::string> stop;
  // A row ends with one of these. By default, those with which the model ends a text or a turn.
  std::optional<std::vector<int64_t>> stop_tokens;
  // Each token as it is chosen, and each piece of text once it is whole and cannot start a stop.
  std::function<void(int64_t row, int64_t token)> on_token;
  std::function<void(int64_t row, std::string_view text)> on_text;
  // For one prompt. The start that it shares with the last call's tokens is not computed again.
  Cache* cache = nullptr;
};

struct AdapterOptions {
  int64_t rank = 8;
  double alpha = 16;  // An adapter's result is scaled by alpha / rank.
  // The last parts of the layers' names, such as "q_proj". By default, all in the blocks.
  std::vector<std::string> layers;
};

// GPT-2 and the Llama family. A shared handle, which several threads may run at once.
class LanguageModel {
 public:
  explicit LanguageModel(std::string_view name, LoadOptions options = {});
  // With random weights and no tokenizer, from the text of a config.json.
  static LanguageModel from_config(std::string_view json, LoadOptions options = {});

  // From [batch, time] to logits.
  Tensor operator()(Input tokens) const;
  Tensor operator()(Input tokens, const ForwardOptions& options) const;

  // The new tokens. They also end when the context is full. A longer prompt is a ValueError.
  std::vector<int64_t> generate(std::span<const int64_t> prompt,
                                GenerateOptions options = {}) const;
  // The prompts may differ in length.
  std::vector<std::vector<int64_t>> generate_batch(const std::vector<std::vector<int64_t>>& prompts,
                                                   GenerateOptions options = {}) const;
  // The text that follows, and the assistant's reply.
  std::string generate_text(std::string_view prompt, GenerateOptions options = {}) const;
  std::string chat(const std::vector<Message>& messages, GenerateOptions options = {},
                   const ChatOptions& format = {}) const;

  // LoRA. Freezes the model, and adds LAYER.lora_A.weight and LAYER.lora_B.weight, which it
  // returns.
  Variables add_adapters(const AdapterOptions& options = {}) const;
  // Writes a folder that loads as a model, and in transformers too unless it is quantized. Any
  // adapters are merged in, and all weights are then dense and at least f32.
  void save(const std::filesystem::path& folder) const;

  // They have transformers' names. Every layer's weight is [out, in], in GPT-2 too.
  Parameters parameters() const;
  // It is loaded at the first call.
  const Tokenizer& tokenizer() const;
  // The most positions.
  int64_t context() const;

 private:
  struct State;
  explicit LanguageModel(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

struct EncodeOptions {
  Tensor lengths;  // [batch]: the tokens of each row before its padding.
  Tensor types;    // [batch, time]: each token's segment. 0 by default.
  bool training = false;
};
struct EmbedOptions {
  // Whether a text is cut where sentence-transformers cuts it. If not, one past the context is a
  // ValueError.
  bool truncate = false;
};

// BERT, RoBERTa, XLM-RoBERTa and DistilBERT, without their heads. A shared handle.
class Encoder {
 public:
  explicit Encoder(std::string_view name, LoadOptions options = {});

  // From [batch, time] to states, [batch, time, width].
  Tensor operator()(Input tokens, const EncodeOptions& options = {}) const;
  // From those to [batch, width], as the model's modules.json says, or else by their mean.
  Tensor pool(Input states, const Tensor& lengths = {}) const;
  // Sentence embeddings, [texts, width], with no history.
  Tensor embed(const std::vector<std::string>& texts, EmbedOptions options = {}) const;

  Parameters parameters() const;
  const Tokenizer& tokenizer() const;
  int64_t context() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace lull::models
