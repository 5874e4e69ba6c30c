// The formats, each in a file of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "imperative/io/arrays.h"
#include "imperative/io/input_file.h"
#include "imperative/io/output_file.h"
#include "lull/io.h"

namespace lull::internal::io {

enum class Format : uint8_t {
  kSafetensors,
  kJson,
  kZip,
  kNpy,
  kIdx,
  kGzip,
  kGguf,
  kOldTorch,
  kOther
};
// How much of a file's start tells its format.
inline constexpr int64_t kHeadBytes = 256;
Format FormatOf(std::string_view head);
// Says what it is instead of the expected format, as far as its start tells.
[[noreturn]] void RejectFormat(const std::string& what, std::string_view head,
                               std::string_view expected);

struct Contents {
  NamedTensors tensors;
  Metadata metadata;
};
Contents ReadSafetensors(const SharedFile& file);
Contents ReadShards(const InputFile& index);
// .npz, or what torch.save writes.
Contents ReadZip(const SharedFile& file);
// What it wrote before PyTorch 1.6.
Contents ReadOldTorch(const SharedFile& file);
// Apart, since the metadata may hold a whole vocabulary.
NamedTensors ReadGguf(const SharedFile& file);
Metadata ReadGgufMetadata(const InputFile& file);

// These leave the source at the first element.
Array ReadNpyHeader(const std::string& what, const Source& source);
Array ReadIdxHeader(const std::string& what, const Source& source);
std::string NpyHeader(const Tensor& tensor);

// A writer converts one tensor at a time, so that there is never a second copy of them all.
using Convert = std::function<Tensor(const Tensor&)>;
void WriteSafetensors(const NamedTensors& tensors, const Convert& convert, const Metadata& metadata,
                      OutputFile& file);
void WriteNpz(const NamedTensors& tensors, const Convert& convert, const Metadata& metadata,
              OutputFile& file);

}  // namespace lull::internal::io
