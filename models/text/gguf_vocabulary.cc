// GGUF names a vocabulary's way to split words, where tokenizer.json spells it out.
#include <algorithm>
#include <tuple>

#include "models/text/parts.h"
#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

enum TokenType : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined };

constexpr std::string_view kMark = "\u2581";

Json ByteLevelPart(bool has_regex) {
  return {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", has_regex}};
}

Json SequenceOf(const char* key, const std::vector<Json>& parts) {
  return {{"type", "Sequence"}, {key, parts}};
}

Json SplittingBy(const std::string& regex) {
  return SequenceOf("pretokenizers",
                    {{{"type", "Split"}, {"pattern", {{"Regex", regex}}}}, ByteLevelPart(false)});
}

// Returns whether its texts start with a token, unless the file says otherwise.
bool DescribeByteLevel(const Json& keys, Json& result) {
  const std::string words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)", signs = R"(| ?[^\s\p{L}\p{N}]+)";
  const auto name = Get<std::string>(keys, "tokenizer.ggml.pre");
  const bool is_llama = name == "llama-bpe" || name == "llama3";
  Json& split = result["pre_tokenizer"];
  if (name == "gpt-2") {
    split = ByteLevelPart(true);
  } else if (name == "smollm") {
    split = SequenceOf("pretokenizers",
                       {{{"type", "Digits"}, {"individual_digits", true}}, ByteLevelPart(true)});
  } else if (is_llama) {
    split = SplittingBy(words + R"(\p{N}{1,3})" + signs + R"([\r\n]*)" + spaces);
  } else if (name == "qwen2" || name == "deepseek-r1-qwen") {
    split = SplittingBy(words + R"(\p{N})" + signs + R"([\r\n]*)" + spaces);
    result["normalizer"] = {{"type", "NFC"}};
  } else if (name == "tekken") {
    const std::string lead = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                      lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    split = SplittingBy(lead + "*" + lower + "+|" + lead + "+" + lower + R"(*|\p{N})" + signs +
                        R"([\r\n/]*)" + spaces);
  } else {
    Refuse("tokenizer.ggml.pre is ", Shown(name), ", which is not supported");
  }
  result["model"]["merges"] = Field(keys, "tokenizer.ggml.merges", Json::value_t::array);
  result["model"]["ignore_merges"] = is_llama || name == "tekken";
  result["decoder"] = ByteLevelPart(true);
  return is_llama || name == "tekken";
}

// SentencePiece merges the pair that makes the token of the highest score.
Json MergesByScore(const Json& tokens, const Json& scores, const Json& vocabulary) {
  constexpr size_t kMaxTokenBytes = 1024, kMaxMergeBytes = 64 << 20;
  size_t bytes = 0;
  std::vector<std::tuple<double, size_t, size_t>> cuts;
  for (size_t id = 0; id < tokens.size(); ++id) {
    const std::string_view token = tokens[id].get_ref<const std::string&>();
    if (token.size() > kMaxTokenBytes) Refuse("token ", id, " has over ", kMaxTokenBytes, " bytes");
    for (size_t at = 1; at < token.size(); ++at) {
      if (!StartsCharacter(token[at]) || !vocabulary.contains(token.substr(0, at)) ||
          !vocabulary.contains(token.substr(at)))
        continue;
      if ((bytes += token.size()) > kMaxMergeBytes)
        Refuse("its merges would have over ", kMaxMergeBytes, " bytes");
      cuts.emplace_back(-scores.at(id).get<double>(), id, at);
    }
  }
  std::ranges::sort(cuts);
  Json merges = Json::array();
  for (const auto& [score, id, at] : cuts) {
    const auto& token = tokens[id].get_ref<const std::string&>();
    merges.push_back(Json::array({token.substr(0, at), token.substr(at)}));
  }
  return merges;
}

void DescribeSentencePiece(const Json& keys, const Json& tokens, Json& result) {
  const bool prepends = Get(keys, "tokenizer.ggml.add_space_prefix", true);
  Json& model = result["model"];
  model["merges"] = MergesByScore(
      tokens, Field(keys, "tokenizer.ggml.scores", Json::value_t::array), model["vocab"]);
  model["byte_fallback"] = model["fuse_unk"] = true;
  model["unk_token"] = tokens.at(Get<size_t>(keys, "tokenizer.ggml.unknown_token_id", 0));
  const auto replacing = [](std::string_view from, std::string_view to) {
    return Json{{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
  };
  result["normalizer"] = SequenceOf(
      "normalizers",
      {{{"type", "Prepend"}, {"prepend", prepends ? kMark : ""}}, replacing(" ", kMark)});
  result["decoder"] =
      SequenceOf("decoders",
                 {replacing(kMark, " "),
                  {{"type", "ByteFallback"}},
                  {{"type", "Fuse"}},
                  {{"type", "Strip"}, {"content", " "}, {"start", prepends ? 1 : 0}, {"stop", 0}}});
}

}  // namespace

Json DescribeGgufVocabulary(const Json& keys) {
  const Json& tokens = Field(keys, "tokenizer.ggml.tokens", Json::value_t::array);
  const Json& types = Field(keys, "tokenizer.ggml.token_type");
  Json result = {{"model", {{"type", "BPE"}, {"vocab", Json::object()}}}};
  Json& vocabulary = result["model"]["vocab"];
  for (size_t id = 0; id < tokens.size(); ++id) {
    vocabulary[tokens[id].get_ref<const std::string&>()] = id;
    const int type = types.is_null() ? kNormal : types.at(id).get<int>();
    if (type < kUnknown || type > kUserDefined) continue;
    result["added_tokens"].push_back({{"id", id},
                                      {"content", tokens[id]},
                                      {"special", type != kUserDefined},
                                      {"normalized", false}});
  }
  const auto kind = Get<std::string>(keys, "tokenizer.ggml.model");
  if (kind != "gpt2" && kind != "llama")
    Refuse("tokenizer.ggml.model is ", Shown(kind), ", which is not supported");
  if (kind == "llama") DescribeSentencePiece(keys, tokens, result);
  const bool opens = kind == "llama" || DescribeByteLevel(keys, result);

  Json frame = {{"type", "TemplateProcessing"}};
  const auto add = [&](const std::string& name, bool by_default) {
    if (!Get(keys, "tokenizer.ggml.add_" + name + "_token", by_default)) return;
    frame["single"].push_back({{"SpecialToken", {{"id", name}}}});
    frame["special_tokens"][name]["ids"].push_back(
        Get<int64_t>(keys, "tokenizer.ggml." + name + "_token_id"));
  };
  add("bos", opens);
  frame["single"].push_back({{"Sequence", {{"id", "A"}}}});
  add("eos", false);
  result["post_processor"] = std::move(frame);
  return result;
}

}  // namespace lull::models::detail
