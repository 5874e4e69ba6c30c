// Writes .npz without compression, as numpy.savez does, in the records of PKWARE's APPNOTE.TXT.
// libzip would want to make the file itself, and does not sync it. Sizes and offsets always take
// their Zip64 form, so that a file over 4 GB takes no path of its own.
#include <zlib.h>

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "imperative/core/record.h"
#include "imperative/io/formats.h"
#include "imperative/io/json.h"

namespace lull::internal::io {
namespace {

constexpr uint64_t kMaxText = 0xffff;
constexpr uint64_t kInZip64 = 0xffffffff;
constexpr uint64_t kZip64Version = 45;

std::string U16(uint64_t value) { return LittleEndian(value, 2); }
std::string U32(uint64_t value) { return LittleEndian(value, 4); }
std::string U64(uint64_t value) { return LittleEndian(value, 8); }

uint64_t Checksum(uint64_t before, std::string_view bytes) {
  if (bytes.empty()) return before;  // A null pointer would restart it.
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Returns its record for the central directory.
std::string WriteEntry(const std::string& name, const Tensor& tensor, OutputFile& file) {
  constexpr uint64_t kUtf8Name = 1 << 11, kStored = 0, kFirstOf1980 = 0x21 << 16;
  constexpr uint64_t kMadeOnUnix = 3 << 8, kPlainFile = uint64_t{0100644} << 16;
  const std::string header = NpyHeader(tensor);
  const kernels::Buffer value = ReadToHost(tensor);
  const std::string_view elements = BytesOf(value);
  const std::string size = U64(header.size() + elements.size());
  const std::string shared = absl::StrCat(
      U16(kZip64Version), U16(kUtf8Name), U16(kStored), U32(kFirstOf1980),
      U32(Checksum(Checksum(0, header), elements)), U32(kInZip64), U32(kInZip64), U16(name.size()));
  const std::string local_extra = absl::StrCat(U16(1), U16(16), size, size);
  const std::string central_extra = absl::StrCat(U16(1), U16(24), size, size, U64(file.size()));
  file.Write(absl::StrCat("PK\3\4", shared, U16(local_extra.size()), name, local_extra, header));
  file.Write(elements);
  // The zeros: no comment, the first disk, and no internal attributes.
  return absl::StrCat("PK\1\2", U16(kMadeOnUnix | kZip64Version), shared, U16(central_extra.size()),
                      U16(0), U16(0), U16(0), U32(kPlainFile), U32(kInZip64), name, central_extra);
}

// The zeros number the one disk.
void WriteDirectory(const std::string& records, uint64_t count, const std::string& comment,
                    OutputFile& file) {
  const uint64_t start = file.size();
  file.Write(records);
  // NumPy knows an empty archive only by the plain record at its start.
  if (count > 0) {
    file.Write(absl::StrCat("PK\6\6", U64(44), U16(kZip64Version), U16(kZip64Version), U32(0),
                            U32(0), U64(count), U64(count), U64(records.size()), U64(start),
                            "PK\6\7", U32(0), U64(file.size()), U32(1)));
  }
  const std::string few = U16(std::min<uint64_t>(count, 0xffff));
  file.Write(absl::StrCat("PK\5\6", U16(0), U16(0), few, few,
                          U32(std::min(records.size(), kInZip64)), U32(std::min(start, kInZip64)),
                          U16(comment.size()), comment));
}

}  // namespace

void WriteNpz(const NamedTensors& tensors, const Convert& convert, const Metadata& metadata,
              OutputFile& file) {
  const std::string comment = metadata.empty() ? "" : ToJson(metadata);
  if (comment.size() > kMaxText) {
    graph::Fail<ValueError>("the metadata takes ", comment.size(), " bytes, but .npz allows ",
                            kMaxText);
  }
  std::string records;
  for (const auto& [name, tensor] : tensors) {
    const std::string quoted = ToJson(name);
    if (name.size() + 4 > kMaxText || name.find('\0') != std::string::npos) {
      graph::Fail<ValueError>("the name ", quoted.substr(0, 100),
                              " is too long for .npz, or holds a zero byte");
    }
    records += WriteEntry(name + ".npy", convert(tensor), file);
  }
  WriteDirectory(records, tensors.size(), comment, file);
}

}  // namespace lull::internal::io
