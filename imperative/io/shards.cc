// Hugging Face's index of a sharded model: JSON whose "weight_map" gives each tensor's file.
#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>

#include "imperative/io/formats.h"
#include "imperative/io/json.h"
#include "lull/nn.h"
#include "lull/runtime.h"
#include "nlohmann/json.hpp"

namespace lull::internal::io {
namespace {

namespace fs = std::filesystem;

// A downloaded index must not be able to name any file on the machine.
bool StaysInFolder(const fs::path& name) {
  return !name.empty() && name.is_relative() && std::ranges::count(name, fs::path("..")) == 0 &&
         name.native().find('\0') == std::string::npos;
}

NamedTensors ReadShard(const std::string& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string head = ReadText(file->From(0), kHeadBytes);
  switch (FormatOf(head)) {
    case Format::kSafetensors: return ReadSafetensors(file).tensors;
    case Format::kZip: return ReadZip(file).tensors;
    case Format::kOldTorch: return ReadOldTorch(file).tensors;
    default: RejectFormat(NameFile(path), head, "safetensors or PyTorch's");
  }
}

}  // namespace

Contents ReadShards(const InputFile& index) {
  const std::string what = NameFile(index.path());
  if (index.size() > kMaxJsonBytes) Reject(what, "is too large for an index of shards");
  const std::string text = ReadText(index.From(0), index.size());
  const nlohmann::json root = ParseObject(what, text);
  const auto files = root.find("weight_map");
  if (files == root.end() || !files->is_object()) {
    Reject(what, "is JSON without a \"weight_map\", so no index of shards: ",
           root.dump(-1, ' ', /*ensure_ascii=*/true).substr(0, 100));
  }

  Contents contents;
  if (root.contains("metadata")) contents.metadata = ToMetadata(root["metadata"]);
  std::map<std::string, NamedTensors> shards;
  for (const auto& [name, file] : files->items()) {
    if (!file.is_string() || !StaysInFolder(file.get<std::string>())) {
      Reject(NameEntry(name, index.path()), "must name a file in the index's folder, but names ",
             file.dump());
    }
    const std::string path = fs::path(index.path()).parent_path() / file.get<std::string>();
    if (!shards.contains(path)) shards.emplace(path, ReadShard(path));
    const auto found = shards[path].find(name);
    if (found == shards[path].end()) {
      Reject(NameEntry(name, index.path()), "is missing from its shard, ", NameFile(path));
    }
    contents.tensors.insert(*found);
  }
  return contents;
}

}  // namespace lull::internal::io
