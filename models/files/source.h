// Where a model's files are.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lull/lull.h"
#include "models/files/hub.h"
#include "models/files/json.h"

namespace lull::models::detail {

class Source {
 public:
  // See lull/models.h.
  explicit Source(std::string_view name);

  // Later changes of the current folder do not affect it.
  const std::string& name() const { return name_; }
  // If the name is that of one file.
  const std::optional<std::filesystem::path>& file() const { return file_; }

  std::optional<std::filesystem::path> Find(std::string_view file,
                                            Offline offline = Offline::kFail) const;
  std::filesystem::path Require(std::string_view file) const;
  // Null if there is no such file.
  Json FindJson(std::string_view file) const;
  // Of model.safetensors, or of its shards.
  NamedTensors OpenWeights() const;

 private:
  std::string name_;
  std::optional<std::filesystem::path> file_;
  std::filesystem::path folder_;
  std::optional<Repository> repository_;
};

// Each key of a GGUF file, with its value in its own type. Only a tokenizer needs the merges.
Json ReadGgufKeys(const std::filesystem::path& file, bool with_merges);

}  // namespace lull::models::detail
