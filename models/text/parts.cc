#include "models/text/parts.h"

#include "absl/strings/str_format.h"

namespace lull::models::detail {

std::vector<const Json*> StepsOf(const Json& part, std::string_view key) {
  constexpr size_t kMaxSteps = 64;
  if (part.is_null()) return {};
  if (Get<std::string>(part, "type") != "Sequence") return {&part};
  std::vector<const Json*> steps;
  for (const Json& inner : Field(part, key, Json::value_t::array)) {
    for (const Json* step : StepsOf(inner, key)) steps.push_back(step);
    if (steps.size() > kMaxSteps) Refuse("it has over ", kMaxSteps, " ", key);
  }
  return steps;
}

void Vocabulary::Add(const std::string& token, int64_t id) {
  if (id < 0 || id > kMaxTokenId)
    Refuse("the id of ", Shown(token), " is ", id, ", and the limit ", kMaxTokenId);
  if (id >= std::ssize(tokens)) tokens.resize(id + 1);
  tokens[id] = token;
  ids[token] = static_cast<int32_t>(id);
}

int32_t Vocabulary::Find(std::string_view token) const {
  const auto found = ids.find(token);
  return found != ids.end() ? found->second : -1;
}

int32_t Vocabulary::Require(std::string_view token) const {
  const int32_t id = Find(token);
  if (id < 0) Refuse("its vocabulary lacks ", Shown(token));
  return id;
}

void AddTokens(const Json& part, Vocabulary& vocabulary) {
  const Json& all = Field(part, "vocab", Json::value_t::object);
  vocabulary.ids.reserve(all.size());
  for (const auto& [token, id] : all.items()) {
    if (!id.is_number_integer()) Refuse("the id of ", Shown(token), " cannot be ", Shown(id));
    vocabulary.Add(token, id.get<int64_t>());
  }
}

bool AppendByteTokens(std::string_view bytes, const Vocabulary& vocabulary, Tokens& tokens) {
  const size_t before = tokens.size();
  for (const char byte : bytes) {
    if (tokens.emplace_back(
            vocabulary.Find(absl::StrFormat("<0x%02X>", static_cast<uint8_t>(byte)))) >= 0)
      continue;
    tokens.resize(before);
    return false;
  }
  return true;
}

std::string PrependSchemeOf(const Json& part) {
  const auto scheme = Get<std::string>(part, "prepend_scheme",
                                       Get(part, "add_prefix_space", true) ? "always" : "never");
  if (scheme != "always" && scheme != "first" && scheme != "never")
    Refuse("prepend_scheme cannot be ", Shown(scheme));
  return scheme;
}

}  // namespace lull::models::detail
