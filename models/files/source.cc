#include "models/files/source.h"

#include <array>
#include <fstream>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "lull/models.h"

namespace lull::models {
namespace detail {

Source::Source(std::string_view name) : name_(name) {
  const std::filesystem::path path(name);
  if (std::error_code unused;
      !absl::StrContains(name, '\0') && std::filesystem::exists(path, unused)) {
    name_ = folder_ = std::filesystem::absolute(path);
    if (std::filesystem::is_directory(path, unused)) return;
    file_ = folder_;
    folder_ = folder_.parent_path();
    return;
  }
  const std::vector<std::string> parts = absl::StrSplit(name, absl::MaxSplits('/', 2));
  const std::pair<std::string, std::string> own =
      absl::StrSplit(parts.size() > 1 ? parts[1] : "", absl::MaxSplits('@', 1));
  repository_ = {parts[0] + "/" + own.first, own.second};
  if (!IsPlainPath(repository_->name) || absl::StrContains(repository_->name, "--") ||
      own.first.ends_with(".gguf") || (!own.second.empty() && !IsPlainPath(own.second)) ||
      (parts.size() == 3 && !parts[2].ends_with(".gguf"))) {
    Fail<FileError>("there is no folder or file ", Shown(name_),
                    ", and a model on Hugging Face is named OWNER/NAME");
  }
  if (parts.size() == 3) file_ = Require(parts[2]);
}

std::optional<std::filesystem::path> Source::Find(std::string_view file, Offline offline) const {
  if (!IsPlainPath(file)) Fail<FileError>(Shown(file), " is no name for a file of ", name_);
  if (repository_) return Fetch(*repository_, std::string(file), offline);
  std::error_code unused;
  const bool is_there =
      std::filesystem::exists(std::filesystem::symlink_status(folder_ / file, unused));
  return is_there ? std::optional(folder_ / file) : std::nullopt;
}

std::filesystem::path Source::Require(std::string_view file) const {
  if (std::optional<std::filesystem::path> path = Find(file)) return *std::move(path);
  if (!repository_) Fail<FileError>("there is no ", file, " in '", folder_.string(), "'");
  Fail<FileError>("there is no folder '", name_, "', and no ", file, " in such a repository");
}

Json Source::FindJson(std::string_view file) const {
  const std::optional<std::filesystem::path> path = Find(file);
  return path ? ReadJson(*path) : Json();
}

NamedTensors Source::OpenWeights() const {
  if (const auto whole = Find("model.safetensors", Offline::kAssumeAbsent)) return load(*whole);
  const auto index = Find("model.safetensors.index.json");
  if (!index && !repository_ && Find("pytorch_model.bin"))
    Fail<FileError>("'", name_, "' has only a pickle; transformers' save_pretrained converts it");
  if (!index) return load(Require("model.safetensors"));
  const Json contents = ReadJson(*index);
  Reading(*index, [&] {
    std::set<std::string> shards;
    for (const Json& shard : Field(contents, "weight_map", Json::value_t::object))
      shards.insert(shard.get<std::string>());
    for (const std::string& shard : shards) Require(shard);
  });
  return load(*index);
}

// A string's value comes as it is, and any other as JSON.
Json ReadGgufKeys(const std::filesystem::path& file, bool with_merges) {
  std::array<char, 4> mark{};
  std::ifstream(file, std::ios::binary).read(mark.data(), mark.size());
  if (std::string_view(mark.data(), mark.size()) != "GGUF")
    Fail<FileError>("'", file.string(), "' is not GGUF, and any other model is a folder");
  Json keys = Json::object();
  for (const auto& [key, text] : load_metadata(file)) {
    if (!with_merges && (key == "tokenizer.ggml.merges" || key == "tokenizer.ggml.scores"))
      continue;
    const bool is_text = key.starts_with("tokenizer.chat_template") || key == "general.name";
    Json value = is_text || !Json::accept(text)
                     ? Json(text)
                     : Reading(file, [&text = text] { return ParseJson(text); });
    keys[key] = std::move(value);
  }
  return keys;
}

}  // namespace detail

std::filesystem::path find_file(std::string_view name, std::string_view file) {
  return detail::Source(name).Require(file);
}

}  // namespace lull::models
