#include "models/files/json.h"

#include "lull/io.h"

namespace lull::models::detail {

std::string ReadText(const std::filesystem::path& path) {
  return internal::read_file("models", path, kMaxJsonBytes);
}

void WriteText(const std::filesystem::path& path, std::string_view text) {
  std::error_code ignored;  // The write says what is wrong.
  std::filesystem::create_directories(path.parent_path(), ignored);
  internal::write_files("models", {{path, {text}}});
}

// The library copies and prints by recursion.
void CheckNesting(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    at += c == '\\' ? 1 : 0;
    is_quoted ^= c == '"';
    if (is_quoted) continue;
    depth += c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0;
    if (depth > kMaxJsonDepth) Refuse("it nests over ", kMaxJsonDepth, " deep");
  }
}

Json ParseJson(std::string_view text) {
  CheckNesting(text);
  return Json::parse(text);
}

Json ReadJson(const std::filesystem::path& path) {
  const std::string text = ReadText(path);
  return Reading(path, [&] {
    if (text.starts_with("version https://git-lfs"))
      Refuse("it is a Git LFS pointer; fetch the data with 'git lfs pull'");
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
      Refuse("it is in UTF-16, not UTF-8");
    return ParseJson(text);
  });
}

std::string Shown(const Json& value) {
  constexpr size_t kMostShown = 80;
  const std::string text =
      value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  return text.size() > kMostShown ? text.substr(0, kMostShown) + "..." : text;
}

const Json& Field(const Json& object, std::string_view key) {
  static const Json& absent = *new Json;
  const auto found = object.find(key);
  return found != object.end() ? *found : absent;
}

const Json& Field(const Json& object, std::string_view key, Json::value_t type) {
  const Json& value = Field(object, key);
  if (value.type() != type)
    value.is_null() ? Refuse("it lacks ", key) : Refuse(key, " cannot be ", Shown(value));
  return value;
}

int64_t GetSize(const Json& object, std::string_view key, int64_t otherwise) {
  const auto size = otherwise > 0 ? Get(object, key, otherwise) : Get<int64_t>(object, key);
  if (size < 1 || size > INT32_MAX) Refuse(key, " is ", size, ", which is not a size");
  return size;
}

void RequireIfPresent(const Json& object, std::string_view key, const Json& supported) {
  const Json& value = Field(object, key);
  if (value.is_null() || value == supported) return;
  Refuse(key, " is ", Shown(value),
         supported.is_null() ? ", which is not supported"
                             : ", but only " + Shown(supported) + " is supported");
}

}  // namespace lull::models::detail
