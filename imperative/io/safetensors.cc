// safetensors: the header's size in eight bytes, the header in JSON, and the tensors' elements,
// row-major and little-endian, with no byte between or after them.
#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "imperative/core/record.h"
#include "imperative/io/formats.h"
#include "imperative/io/json.h"
#include "lull/nn.h"
#include "lull/runtime.h"
#include "nlohmann/json.hpp"

namespace lull::internal::io {
namespace {

using nlohmann::json;

constexpr const char* kMetadataKey = "__metadata__";

struct Entry {
  std::string name;
  Array array;
  int64_t begin, end;
};

std::vector<int64_t> SizesIn(const json& fields, const char* key, const std::string& what) {
  const auto is_size = [](const json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    Reject(what, "is damaged: its \"", key, "\" is not a list of sizes");
  }
  return list->get<std::vector<int64_t>>();
}

Entry ParseEntry(const std::string& name, const json& fields, const std::string& path) {
  const std::string what = NameEntry(name, path);
  const auto type = fields.find("dtype");
  if (type == fields.end() || !type->is_string()) Reject(what, "is damaged: it has no \"dtype\"");
  const Element* element = FindElement(&Element::safetensors, type->get<std::string>());
  const Shape shape = SizesIn(fields, "shape", what);
  const std::vector<int64_t> offsets = SizesIn(fields, "data_offsets", what);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    Reject(what, "is damaged: its \"data_offsets\" are not a range");
  }
  if (element == nullptr) {
    return {
        name,
        Unreadable(what, shape, "has the type " + type->get<std::string>() + ", which lull lacks"),
        offsets[0], offsets[1]};
  }
  Array array{what, *element, shape};
  if (const int64_t bytes = StoredBytes(array); bytes != offsets[1] - offsets[0]) {
    Reject(what, "is damaged: ", element->safetensors, " of shape ", array.shape, " needs ", bytes,
           " bytes, but its offsets give it ", offsets[1] - offsets[0]);
  }
  return {name, std::move(array), offsets[0], offsets[1]};
}

void RequireTiling(std::vector<Entry>& entries, int64_t data_bytes, const std::string& what) {
  std::ranges::stable_sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  int64_t next = 0;
  for (const auto& [name, array, begin, end] : entries) {
    if (end > data_bytes) {
      Reject(array.what, "is cut off: it ends at byte ", end, " of the data, which has ",
             data_bytes);
    }
    if (begin != next) {
      Reject(array.what, "is damaged: it starts at byte ", begin, " of the data, which ",
             begin < next ? "overlaps the entry that ends at " : "leaves a gap from ", next);
    }
    next = end;
  }
  if (next != data_bytes) {
    Reject(what, "is too long: ", data_bytes - next, " bytes follow its last entry");
  }
}

}  // namespace

Contents ReadSafetensors(const SharedFile& file) {
  const std::string what = NameFile(file->path());
  const Source source = file->From(0);
  uint64_t header_bytes = 0;
  source(&header_bytes, sizeof header_bytes);
  if (std::cmp_greater(header_bytes, file->size() - 8)) {
    Reject(what, "is cut off or damaged: its header claims ", header_bytes,
           " bytes, but the file has ", file->size());
  }
  if (header_bytes > kMaxJsonBytes) {
    Reject(what, "is damaged: its header has ", header_bytes, " bytes, but the limit is ",
           kMaxJsonBytes);
  }
  const json header = ParseObject(what, ReadText(source, header_bytes));
  const int64_t start = 8 + header_bytes;

  Contents contents;
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.items()) {
    if (name != kMetadataKey) {
      entries.push_back(ParseEntry(name, fields, file->path()));
    } else if (fields.is_object() || fields.is_null()) {
      contents.metadata = ToMetadata(fields);
    } else {
      Reject(what, "is damaged: its ", kMetadataKey, " is not an object");
    }
  }
  RequireTiling(entries, file->size() - start, what);
  for (const Entry& entry : entries) {
    contents.tensors[entry.name] = Lazily(entry.array, file, start + entry.begin);
  }
  return contents;
}

void WriteSafetensors(const NamedTensors& tensors, const Convert& convert, const Metadata& metadata,
                      OutputFile& file) {
  if (tensors.contains(kMetadataKey)) {
    graph::Fail<ValueError>("safetensors reserves the name ", kMetadataKey);
  }
  std::vector<std::pair<std::string, Tensor>> entries;
  for (const auto& [name, tensor] : tensors) entries.emplace_back(name, convert(tensor));
  // The widest first, after a padded header, so that each is aligned for readers that map the file.
  std::ranges::stable_sort(entries, std::greater(),
                           [](const auto& entry) { return ElementOf(entry.second.dtype()).bytes; });

  std::vector<std::string> fields;
  if (!metadata.empty()) fields.push_back(ToJson(kMetadataKey) + ":" + ToJson(metadata));
  int64_t end = 0;
  for (const auto& [name, tensor] : entries) {
    const Element& element = ElementOf(tensor.dtype());
    if (element.safetensors.empty())
      graph::Fail<ShapeError>("safetensors has no ", element.dtype, " for '", name,
                              "'; save an .npz");
    const int64_t begin = std::exchange(end, end + tensor.size() * element.bytes);
    fields.push_back(absl::StrCat(ToJson(name), R"(:{"dtype":")", element.safetensors,
                                  R"(","shape":[)", absl::StrJoin(tensor.shape(), ","),
                                  R"(],"data_offsets":[)", begin, ",", end, "]}"));
  }
  std::string header = "{" + absl::StrJoin(fields, ",") + "}";
  header.append(-header.size() % 8, ' ');
  if (header.size() > kMaxJsonBytes) {
    graph::Fail<ValueError>("the names and metadata take ", header.size(),
                            " bytes, but safetensors allows ", kMaxJsonBytes);
  }
  file.Write(LittleEndian(header.size(), 8) + header);
  for (auto& [name, tensor] : entries) file.Write(BytesOf(ReadToHost(std::exchange(tensor, {}))));
}

}  // namespace lull::internal::io
