#include "imperative/io/json.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "imperative/io/input_file.h"
#include "lull/nn.h"
#include "lull/runtime.h"
#include "nlohmann/json.hpp"

namespace lull::internal::io {
namespace {

using nlohmann::json;

// A pass that builds nothing. The library's own parser lets a key replace an earlier one, and with
// a callback takes quadratic time.
class Checker : public nlohmann::detail::json_sax_acceptor<json> {
 public:
  explicit Checker(std::string what) : what_(std::move(what)) {}

  bool start_object(size_t) { return Open(); }
  bool start_array(size_t) { return Open(); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }
  bool key(const std::string& key) {
    if (!keys_.back().insert(key).second) Reject(what_, "is damaged: it names '", key, "' twice");
    return true;
  }
  bool parse_error(size_t position, const std::string&, const json::exception&) {
    Reject(what_, "is damaged: its JSON is not valid at byte ", position);
  }

 private:
  bool Open() {
    constexpr size_t kMaxDepth = 64;  // Printing a value recurses.
    if (keys_.size() == kMaxDepth)
      Reject(what_, "is damaged: its JSON is nested too deeply, past ", kMaxDepth, " levels");
    keys_.emplace_back();
    return true;
  }
  bool Close() {
    keys_.pop_back();
    return true;
  }

  std::string what_;
  std::vector<std::set<std::string>> keys_;
};

}  // namespace

json ParseObject(const std::string& what, const std::string& text) {
  Checker checker(what);
  json::sax_parse(text, &checker);
  json value = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!value.is_object()) Reject(what, "is damaged: its JSON is not an object");
  return value;
}

Metadata ToMetadata(const json& object) {
  Metadata metadata;
  if (!object.is_object()) return metadata;
  for (const auto& [key, value] : object.items()) {
    metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
  }
  return metadata;
}

Metadata ParseMetadata(const std::string& text) {
  if (!text.starts_with('{')) return {};
  try {
    return ToMetadata(ParseObject("", text));
  } catch (const FileError&) {
    return {};
  }
}

std::string ToJson(const std::string& text) {
  try {
    return json(text).dump();
  } catch (const json::type_error&) {
    graph::Fail<ValueError>("names and metadata must be UTF-8, but \"", absl::CHexEscape(text),
                            "\" is not");
  }
}

std::string ToJson(const Metadata& metadata) {
  const auto append = [](std::string* out, const auto& entry) {
    *out += ToJson(entry.first) + ":" + ToJson(entry.second);
  };
  return "{" + absl::StrJoin(metadata, ",", append) + "}";
}

}  // namespace lull::internal::io
