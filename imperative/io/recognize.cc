// Telling files apart by their first bytes, since their names often lie.
#include <algorithm>
#include <array>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "imperative/io/formats.h"

namespace lull::internal::io {
namespace {

using namespace std::string_view_literals;

std::string_view WithoutLeadingSpace(std::string_view head) {
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  return absl::StripLeadingAsciiWhitespace(head);
}

// What people try to load, by the bytes at an offset.
struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* name;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "\x89HDF", "HDF5"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {0, "MATLAB", "a MATLAB file"},
    {0, "PAR1", "a Parquet table"},
    {0, "ARROW1", "an Arrow table"},
    {0, "\x89PNG", "a PNG image"},
    {0, "\xff\xd8\xff", "a JPEG image"},
    {0, "BZh", "compressed with bzip2; unpack it first"},
    {0, "\xfd\x37zXZ", "compressed with xz; unpack it first"},
    {0, "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
    {0, "\xff\xfe", "text in UTF-16, such as a CSV table"},
    {0, "\xfe\xff", "text in UTF-16, such as a CSV table"},
});

// A protocol buffer that starts with a small ir_version, and goes on to another field of a model.
bool IsOnnx(std::string_view head) {
  return head.size() > 2 && head[0] == 8 && head[1] > 0 && head[1] < 32 &&
         absl::StrContains("\x12\x1a\x22\x28\x32\x3a\x42", head[2]);
}

bool IsText(std::string_view head) {
  return std::ranges::none_of(
      head, [](char c) { return absl::ascii_iscntrl(c) && !absl::ascii_isspace(c); });
}

const char* Describe(std::string_view head) {
  switch (FormatOf(head)) {
    case Format::kSafetensors: return "safetensors, which load opens";
    case Format::kGguf: return "GGUF, which load opens";
    case Format::kJson: return "JSON";
    case Format::kZip: return "a zip archive; load opens .npz, and PyTorch's";
    case Format::kOldTorch: return "PyTorch's, which load opens";
    case Format::kNpy: return "one .npy array, which load_array opens";
    case Format::kIdx: return "one IDX array, which load_array opens";
    case Format::kGzip: return "gzipped; unpack it first";
    case Format::kOther: break;
  }
  if (head.empty()) return "empty";
  if (head.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer; fetch the data with 'git lfs pull'";
  }
  if (head.size() >= 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5) {
    return "a Python pickle, which could run any code; save it as safetensors instead";
  }
  if (WithoutLeadingSpace(head).starts_with('<')) {
    return "an HTML or XML page, perhaps the error page of a failed download";
  }
  for (const auto& [offset, bytes, name] : kSignatures) {
    if (head.substr(std::min(offset, head.size())).starts_with(bytes)) return name;
  }
  if (IsOnnx(head)) return "an ONNX model, which onnx::Model opens";
  return nullptr;
}

}  // namespace

Format FormatOf(std::string_view head) {
  // First, since the low bytes of its header's size can look like any other format's mark.
  if (head.size() > 8 && head.substr(4, 4) == "\0\0\0\0"sv &&
      WithoutLeadingSpace(head.substr(8)).starts_with('{')) {
    return Format::kSafetensors;
  }
  if (head.starts_with("GGUF")) return Format::kGguf;
  if (head.starts_with("\x93NUMPY")) return Format::kNpy;
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6") || head.starts_with("PK\6\6")) {
    return Format::kZip;
  }
  // A pickle of its magic number, after any frame's length.
  if (head.starts_with('\x80') &&
      absl::StrContains(head.substr(0, 24), "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20"))
    return Format::kOldTorch;
  if (head.starts_with("\x1f\x8b")) return Format::kGzip;
  if (head.size() > 2 && head.starts_with("\0\0"sv) && head[2] >= 0x08 && head[2] <= 0x0e) {
    return Format::kIdx;
  }
  const bool is_text = !absl::StrContains(head, '\0');
  return is_text && WithoutLeadingSpace(head).starts_with('{') ? Format::kJson : Format::kOther;
}

void RejectFormat(const std::string& what, std::string_view head, std::string_view expected) {
  if (const char* kind = Describe(head)) Reject(what, "is not ", expected, ": it is ", kind);
  const std::string start = "starts with \"" + absl::CHexEscape(head.substr(0, 24)) + "\"";
  // A few letters may be the start of anything.
  if (IsText(head) && (head.size() > 8 || absl::StrContains(head, '\n')))
    Reject(what, "is not ", expected, ": it is text, such as a CSV table, and ", start);
  Reject(what, "is damaged, cut off or not ", expected, ": it ", start);
}

}  // namespace lull::internal::io
