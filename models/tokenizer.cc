#include <optional>

#include "absl/strings/match.h"
#include "lull/models.h"
#include "models/files/source.h"
#include "models/jinja/template.h"
#include "models/text/pipeline.h"
#include "models/text/unicode.h"

namespace lull::models {

using namespace detail;

namespace detail {

struct ChatFormat {
  std::string text;                           // Of the template. Empty if there is none.
  std::map<std::string, std::string> tokens;  // Such as "bos_token".
  std::string file;                           // If it has one of its own.
};

ChatFormat ChatFormatOfGguf(const Json& keys) {
  ChatFormat format{Get<std::string>(keys, "tokenizer.chat_template", "")};
  for (const std::string name : {"bos", "eos"}) {
    const Json& id = Field(keys, "tokenizer.ggml." + name + "_token_id");
    const Json& tokens = keys.at("tokenizer.ggml.tokens");
    if (id.is_number_unsigned() && id < tokens.size())
      format.tokens[name + "_token"] = tokens[id.get<size_t>()];
  }
  return format;
}

ChatFormat ChatFormatOf(const Source& source) {
  ChatFormat format;
  if (const auto path = source.Find("tokenizer_config.json", Offline::kAssumeAbsent)) {
    const Json config = ReadJson(*path);
    Reading(*path, [&] {
      const Json& given = Field(config, "chat_template");
      if (given.is_string()) format.text = given;
      for (const Json& named : given.is_array() ? given : Json()) {
        if (Field(named, "name") == "default") format.text = Get<std::string>(named, "template");
      }
      for (const char* name : {"bos_token", "eos_token", "pad_token", "unk_token"}) {
        const Json& token = Field(config, name);
        if (!token.is_null())
          format.tokens[name] = token.is_object() ? Get<std::string>(token, "content")
                                                  : Get<std::string>(config, name);
      }
    });
  }
  if (const auto path = source.Find("chat_template.jinja", Offline::kAssumeAbsent)) {
    format.text = ReadText(*path);
    format.file = *path;
  }
  return format;
}

}  // namespace detail

struct Tokenizer::State {
  // With each message's special tokens escaped.
  std::string Render(const std::vector<Message>& messages, const ChatOptions& options) const {
    const std::string& origin = format.file.empty() ? name : format.file;
    if (format.text.empty()) Fail<ValueError>(origin, " has no chat template");
    std::vector<jinja::Value> list;
    list.reserve(messages.size());
    const auto text_of = [&](const std::string& bytes) {
      return jinja::Value(pipeline->Escaped(ToValidUtf8(bytes)));
    };
    for (const auto& [role, content] : messages)
      list.emplace_back(jinja::Entries{{"role", text_of(role)}, {"content", text_of(content)}});
    jinja::Entries variables = {{"messages", std::move(list)},
                                {"add_generation_prompt", options.add_generation_prompt},
                                {"tools", nullptr},
                                {"documents", nullptr}};
    for (const auto& [key, token] : format.tokens) variables.emplace_back(key, token);
    for (const auto& [key, json] : options.variables)
      variables.emplace_back(key, jinja::FromJson(key, json));
    const jinja::Template parsed = Reading(origin, [&] {
      if (ToValidUtf8(format.text) != format.text || absl::StrContains(format.text, '\0'))
        Refuse("its chat template is not in UTF-8; it may be in UTF-16 or Latin-1");
      return jinja::Parse(format.text);
    });
    return jinja::Render(parsed, variables);
  }

  std::string name;
  std::optional<Pipeline> pipeline;
  ChatFormat format;
};

Tokenizer::Tokenizer(std::string_view name) {
  const Source source(name);
  const auto state = std::make_shared<State>();
  state->name = source.name();
  const std::filesystem::path path =
      source.file() ? *source.file() : source.Require("tokenizer.json");
  if (path.extension() == ".json") {
    const Json description = ReadJson(path);
    Reading(path, [&] { state->pipeline.emplace(description); });
    state->format = ChatFormatOf(source);
  } else {
    const Json keys = ReadGgufKeys(path, /*with_merges=*/true);
    Reading(path, [&] {
      state->pipeline.emplace(DescribeGgufVocabulary(keys));
      state->format = ChatFormatOfGguf(keys);
    });
  }
  state_ = state;
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const {
  return state_->pipeline->Framed(encode_bare(text));
}

std::vector<int64_t> Tokenizer::encode_bare(std::string_view text) const {
  return state_->pipeline->Encode(ToValidUtf8(text));
}

std::string Tokenizer::decode(std::span<const int64_t> tokens) const {
  return state_->pipeline->Decode(tokens, /*with_special=*/false);
}

std::string Tokenizer::decode_with_special(std::span<const int64_t> tokens) const {
  return state_->pipeline->Decode(tokens, /*with_special=*/true);
}

std::string Tokenizer::format_chat(const std::vector<Message>& messages,
                                   const ChatOptions& options) const {
  return Pipeline::Unescaped(state_->Render(messages, options));
}

std::vector<int64_t> Tokenizer::encode_chat(const std::vector<Message>& messages,
                                            const ChatOptions& options) const {
  return state_->pipeline->Encode(state_->Render(messages, options));
}

int64_t Tokenizer::size() const { return state_->pipeline->size(); }

std::optional<int64_t> Tokenizer::id_of(std::string_view token) const {
  const int64_t id = state_->pipeline->Find(token);
  return id >= 0 ? std::optional(id) : std::nullopt;
}

}  // namespace lull::models
