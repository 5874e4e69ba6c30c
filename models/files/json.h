// The JSON files that describe a model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lull/errors.h"
#include "nlohmann/json.hpp"
#include "support/errors.h"

namespace lull::models::detail {

using Json = nlohmann::json;

inline constexpr int64_t kMaxJsonBytes = 128 << 20;
inline constexpr int kMaxJsonDepth = 64;

using support::Fail;
using support::Refuse;

// Turns what the body refuses into a FileError.
auto Reading(const std::filesystem::path& path, const auto& body) {
  const auto error = [&](const char* why) {
    return FileError(absl::StrCat("cannot use '", path.string(), "': ", why));
  };
  try {
    return body();
  } catch (const std::invalid_argument& refusal) {
    throw error(refusal.what());
  } catch (const Json::exception& refusal) {
    throw error(refusal.what());
  }
}

// Throws FileError, also past kMaxJsonBytes.
std::string ReadText(const std::filesystem::path& path);
// The new file takes the old one's place only once it is whole.
void WriteText(const std::filesystem::path& path, std::string_view text);

// Refuses text that nests too deeply.
void CheckNesting(std::string_view text);
Json ParseJson(std::string_view text);
Json ReadJson(const std::filesystem::path& path);

// A short form, for a message.
std::string Shown(const Json& value);

// Null if the key is absent.
const Json& Field(const Json& object, std::string_view key);
// The same, but that must be of this type.
const Json& Field(const Json& object, std::string_view key, Json::value_t type);

template <class T>
T Get(const Json& object, std::string_view key) {
  const Json& value = Field(object, key);
  const bool fits = std::is_same_v<T, bool>       ? value.is_boolean()
                    : std::is_integral_v<T>       ? value.is_number_integer()
                    : std::is_floating_point_v<T> ? value.is_number()
                                                  : value.is_string();
  if (!fits) value.is_null() ? Refuse("it lacks ", key) : Refuse(key, " cannot be ", Shown(value));
  return value.get<T>();
}
template <class T>
T Get(const Json& object, std::string_view key, T otherwise) {
  return Field(object, key).is_null() ? std::move(otherwise) : Get<T>(object, key);
}
// From 1 to 2^31.
int64_t GetSize(const Json& object, std::string_view key, int64_t otherwise = 0);

// For a setting of which lull has one value. Ignoring another would give wrong numbers.
void RequireIfPresent(const Json& object, std::string_view key, const Json& supported);

}  // namespace lull::models::detail
