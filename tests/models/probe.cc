// Lets tests in Python call lull::models. It reads a list of requests as JSON on standard input,
// and prints a list of the answers. The answer to one that throws is {"error": its type, "message":
// ...}.
#include <exception>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lull/models.h"
#include "nlohmann/json.hpp"

namespace lull::models {
namespace {

using Json = nlohmann::json;
using Tokens = std::vector<int64_t>;
using Rows = std::vector<Tokens>;

// A string, or a list of bytes.
std::string TextOf(const Json& text) {
  if (text.is_string()) return text;
  const auto bytes = text.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

Tensor Matrix(const Rows& rows) {
  Tensors all;
  for (const Tokens& row : rows) all.push_back(from_data(row, {row.size()}));
  return stack(all);
}

Tensor ListAt(const Json& request, const char* key) {
  return request.contains(key) ? Matrix({request[key].get<Tokens>()})[0] : Tensor();
}

LoadOptions LoadOptionsOf(const Json& request) {
  LoadOptions options;
  if (request.contains("dtype"))
    options.dtype =
        std::map<std::string, DType>{{"f16", f16}, {"bf16", bf16}, {"f32", f32}, {"f64", f64}}.at(
            request["dtype"]);
  if (request.contains("bits")) options.quantize = {.bits = request["bits"]};
  return options;
}

// With "runs", through a cache, so many tokens at a time.
Json Logits(const LanguageModel& model, const Json& request) {
  const Tensor tokens = Matrix(request["tokens"]);
  if (!request.contains("runs"))
    return model(tokens, {.starts = ListAt(request, "starts")}).to_vector<double>();
  Cache cache;
  Tensors parts;
  for (int64_t at = 0; const int64_t run : request["runs"].get<Tokens>()) {
    eval(parts.emplace_back(model(tokens[{Slice{}, Slice{at, at + run}}], {.cache = &cache})));
    at += run;
  }
  return concat(parts, 1).to_vector<double>();
}

// With "in_turn", one prompt after another, with one cache.
Json Generated(const LanguageModel& model, const Json& request) {
  const Rows prompts = request["prompts"];
  GenerateOptions options{request.value("max_tokens", 256), request.value("temperature", 0.0),
                          request.value("top_p", 1.0), request.value("top_k", 0),
                          request.value("stop", std::vector<std::string>())};
  if (request.contains("stop_tokens")) options.stop_tokens = request["stop_tokens"].get<Tokens>();
  std::vector<std::vector<std::string>> pieces(prompts.size());
  Rows streamed(prompts.size()), rows;
  options.on_token = [&](int64_t row, int64_t token) { streamed[row].push_back(token); };
  if (request.value("text", false))
    options.on_text = [&](int64_t row, std::string_view text) { pieces[row].emplace_back(text); };
  const Stats before = stats();
  Cache cache;
  if (request.value("in_turn", false)) {
    options.cache = &cache;
    for (const Tokens& prompt : prompts) rows.push_back(model.generate(prompt, options));
  } else {
    rows = model.generate_batch(prompts, options);
  }
  return {{"tokens", rows},
          {"streamed", streamed},
          {"pieces", pieces},
          {"plans", stats().plans_built - before.plans_built},
          {"elements", stats().elements_computed - before.elements_computed}};
}

// Trains adapters, and saves the model with them.
Json Adapted(const LanguageModel& model, const Json& request) {
  const NoGrad tracking(false);
  const Tensor tokens = Matrix(request["tokens"]);
  random::seed(1);
  optim::Adam adam(model.add_adapters(
                       {.rank = 2, .layers = request.value("layers", std::vector<std::string>())}),
                   {.learning_rate = 0.01});
  Json answer;
  const Tokens prompt = request["tokens"][0];
  Cache cache;
  model.generate(prompt, {.max_tokens = 8, .cache = &cache});
  for (int i = 0; i < 12; ++i) {
    const Step step;
    const Tensor loss =
        cross_entropy(model(tokens)[{Slice{}, Slice{0, -1}}], tokens[{Slice{}, Slice{1, {}}}]);
    adam.minimize(loss);
    answer["losses"].push_back(loss.item());
  }
  for (const auto& [name, value] : model.parameters().trainable_state())
    answer["adapters"][name] = value.to_vector<double>();
  answer["cached"] = model.generate(prompt, {.max_tokens = 8, .cache = &cache});
  answer["fresh"] = model.generate(prompt, {.max_tokens = 8});
  answer["logits"] = model(tokens).to_vector<double>();
  if (request.contains("folder")) model.save(request["folder"].get<std::string>());
  return answer;
}

Json Chat(const Tokenizer& tokenizer, const Json& request) {
  std::vector<Message> messages;
  for (const Json& message : request["messages"])
    messages.push_back({message["role"], TextOf(message["content"])});
  const ChatOptions options{request.value("add_generation_prompt", true),
                            request.value("variables", std::map<std::string, std::string>())};
  return {{"text", tokenizer.format_chat(messages, options)},
          {"tokens", tokenizer.encode_chat(messages, options)}};
}

Json Tokenized(const Tokenizer& tokenizer, const Json& request) {
  Json answers = Json::array();
  for (const Json& text : request["texts"]) {
    const Tokens tokens = tokenizer.encode(TextOf(text));
    answers.push_back({tokens, tokenizer.decode(tokens), tokenizer.decode_with_special(tokens)});
  }
  return answers;
}

Json Loaded(const std::string& path) {
  Json answer = {{"metadata", load_metadata(path)}};
  for (const auto& [name, x] : load(path)) {
    answer["tensors"][name] = {{"values", x.to_vector<double>()},
                               {"shape", Tokens(x.shape().begin(), x.shape().end())},
                               {"bits", quantization_of(x).value_or(QuantizeOptions{0}).bits}};
  }
  return answer;
}

Json Answer(const Json& request) {
  const std::string call = request["call"], name = request["name"];
  const NoGrad no_grad;
  if (call == "find") return find_file(name, request["file"].get<std::string>());
  if (call == "load") return Loaded(name);
  if (call == "tokenize") return Tokenized(Tokenizer(name), request);
  if (call == "decode") return Tokenizer(name).decode(request["tokens"].get<Tokens>());
  if (call == "chat") return Chat(Tokenizer(name), request);
  if (call == "embed" || call == "states") {
    const Encoder encoder(name, LoadOptionsOf(request));
    if (call == "embed")
      return encoder.embed(request["texts"], {request.value("truncate", false)})
          .to_vector<double>();
    return encoder(Matrix(request["tokens"]),
                   {ListAt(request, "lengths"),
                    request.contains("types") ? Matrix(request["types"]) : Tensor()})
        .to_vector<double>();
  }
  const LanguageModel model(name, LoadOptionsOf(request));
  return call == "logits"     ? Logits(model, request)
         : call == "generate" ? Generated(model, request)
                              : Adapted(model, request);
}

Json AnswerOrError(const Json& request) try { return Answer(request); } catch (const Error& error) {
  const char* type = dynamic_cast<const FileError*>(&error) != nullptr    ? "FileError"
                     : dynamic_cast<const ValueError*>(&error) != nullptr ? "ValueError"
                                                                          : "Error";
  return {{"error", type}, {"message", error.what()}};
}

}  // namespace
}  // namespace lull::models

int main() {
  nlohmann::json answers = nlohmann::json::array();
  for (const auto& request : nlohmann::json::parse(std::cin))
    answers.push_back(lull::models::AnswerOrError(request));
  std::cout << answers.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
}
