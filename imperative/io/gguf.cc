// GGUF: a count of tensors and one of metadata, the metadata, each tensor's name, sizes, type and
// offset, and then their aligned data. All is little-endian, and the innermost size comes first.
#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "imperative/core/record.h"
#include "imperative/io/formats.h"
#include "imperative/io/gguf_types.h"
#include "nlohmann/json.hpp"

namespace lull::internal::io {
namespace {

constexpr int64_t kMaxGgufHeaderBytes = 128 << 20, kMaxGgufEntries = 1 << 16;
constexpr int kMaxArrayDepth = 4;

enum GgufValue : uint8_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64
};

class GgufHeader {
 public:
  // Leaves off at the first tensor's description.
  GgufHeader(const InputFile& file, Metadata* metadata)
      : what_(NameFile(file.path())), source_(file.From(0)), size_(file.size()) {
    Take(4);
    if (const auto version = Number<uint32_t>(); version != 2 && version != 3) {
      Reject(what_, version != 0 && version % (1 << 24) == 0
                        ? "is big-endian GGUF, which lull does not read"
                        : graph::Text("is GGUF of version ", version, ", but lull reads 2 and 3"));
    }
    tensors_ = Count(kMaxGgufEntries, "tensors");
    for (int64_t left = Count(kMaxGgufEntries, "keys"); left > 0; --left) {
      const std::string key(String());
      const auto type = Number<uint32_t>();
      const bool aligns = key == "general.alignment";
      std::string text;
      if (type == kString) {
        text = String();
      } else {
        ReadValue(type, metadata != nullptr || aligns ? &text : nullptr, 0);
      }
      if (aligns && (type != kU32 || !std::has_single_bit(uint64_t(alignment_ = std::stoll(text)))))
        Reject(what_, "is damaged: its general.alignment is no power of two");
      if (metadata != nullptr && !metadata->emplace(key, std::move(text)).second)
        Reject(what_, "is damaged: it has the key '", key, "' twice");
    }
  }

  int64_t tensors() const { return tensors_; }
  int64_t alignment() const { return alignment_; }
  int64_t position() const { return passed_ + std::ssize(buffer_) - std::ssize(rest_); }

  template <class T>
  T Number() {
    T number;
    Take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }
  int64_t Count(int64_t most, const char* what) {
    const auto count = Number<uint64_t>();
    if (std::cmp_greater(count, most))
      Reject(what_, "is cut off or damaged: it claims ", count, " ", what, ", and may have ", most);
    return static_cast<int64_t>(count);
  }
  // Valid until the next read.
  std::string_view String() { return Take(Count(size_, "bytes of text")); }

 private:
  std::string_view Take(int64_t bytes) {
    if (position() + bytes > kMaxGgufHeaderBytes)
      Reject(what_, "is damaged: its header has over ", kMaxGgufHeaderBytes, " bytes");
    if (bytes > std::ssize(rest_)) {
      passed_ = position();
      buffer_ = std::string(rest_) + ReadText(source_, std::max<int64_t>(bytes, 1 << 16));
      rest_ = buffer_;
      if (bytes > std::ssize(rest_)) Reject(what_, "is cut off in its header");
    }
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }

  // Appends it as JSON, if there is somewhere to.
  void ReadValue(uint32_t type, std::string* text, int depth) {
    const auto append = [&](const auto& value) {
      if (text != nullptr)
        *text +=
            nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    };
    switch (type) {
      case kU8: return append(Number<uint8_t>());
      case kI8: return append(Number<int8_t>());
      case kU16: return append(Number<uint16_t>());
      case kI16: return append(Number<int16_t>());
      case kU32: return append(Number<uint32_t>());
      case kI32: return append(Number<int32_t>());
      case kU64: return append(Number<uint64_t>());
      case kI64: return append(Number<int64_t>());
      case kF32: return append(Number<float>());
      case kF64: return append(Number<double>());
      case kBool: return append(Number<uint8_t>() != 0);
      case kString: return append(String());
      case kArray: return ReadArray(text, depth);
      default: Reject(what_, "is damaged: its metadata has a value of the unknown type ", type);
    }
  }

  void ReadArray(std::string* text, int depth) {
    if (depth == kMaxArrayDepth)
      Reject(what_, "has arrays that nest over ", kMaxArrayDepth, " deep");
    const auto type = Number<uint32_t>();
    const int64_t count = Count(size_, "elements");
    if (text != nullptr) *text += '[';
    for (int64_t i = 0; i < count; ++i) {
      if (text != nullptr && i > 0) *text += ',';
      ReadValue(type, text, depth + 1);
    }
    if (text != nullptr) *text += ']';
  }

  std::string what_;
  Source source_;
  int64_t size_, passed_ = 0, tensors_ = 0, alignment_ = 32;
  std::string buffer_;
  std::string_view rest_;  // Of the buffer.
};

struct GgufEntry {
  std::string name;
  Shape shape;
  uint32_t type;
  int64_t offset;
};

GgufEntry ReadGgufEntry(GgufHeader& header, const InputFile& file) {
  GgufEntry entry{std::string(header.String())};
  const auto rank = header.Number<uint32_t>();
  if (rank > Shape::max_rank)
    Reject(NameEntry(entry.name, file.path()), "is damaged: it claims ", rank, " axes");
  std::vector<int64_t> sizes(rank);
  for (size_t axis = rank; axis-- > 0;) sizes[axis] = header.Count(INT64_MAX, "elements");
  entry.shape = sizes;
  entry.type = header.Number<uint32_t>();
  entry.offset = header.Count(file.size(), "bytes before a tensor");
  return entry;
}

}  // namespace

Metadata ReadGgufMetadata(const InputFile& file) {
  Metadata metadata;
  const GgufHeader header(file, &metadata);
  return metadata;
}

NamedTensors ReadGguf(const SharedFile& file) {
  GgufHeader header(*file, nullptr);
  std::vector<GgufEntry> entries;
  while (std::ssize(entries) < header.tensors()) entries.push_back(ReadGgufEntry(header, *file));
  std::ranges::stable_sort(entries, {}, &GgufEntry::offset);
  const int64_t start = kernels::RoundUp(header.position(), header.alignment());
  NamedTensors tensors;
  int64_t end = 0;
  for (const auto& [name, shape, type, offset] : entries) {
    const std::string what = NameEntry(name, file->path());
    const int64_t bytes = GgufBytes(what, shape, type);
    if (bytes > 0 && (offset < end || offset % header.alignment() != 0))
      Reject(what, "is damaged: it starts at byte ", offset, " of the data");
    if (bytes > 0 && bytes > file->size() - start - offset) {
      Reject(what, "is cut off: it ends at byte ", start + offset + bytes, ", and the file has ",
             file->size());
    }
    end = std::max(end, offset + bytes);
    if (!tensors.emplace(name, OpenGgufTensor(what, shape, type, file, start + offset)).second)
      Reject(NameFile(file->path()), "has two tensors named '", name, "'");
  }
  return tensors;
}

}  // namespace lull::internal::io
