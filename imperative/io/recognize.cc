// Telling files apart by their first bytes, since their names often lie.
#include <algorithm>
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

const char* Describe(std::string_view head) {
  switch (FormatOf(head)) {
    case Format::kSafetensors: return "safetensors, which load opens";
    case Format::kJson: return "JSON";
    case Format::kZip: return "a zip archive; load opens .npz";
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
  if (head.starts_with("\x89HDF")) return "HDF5";
  if (head.starts_with("GGUF")) return "GGUF";
  return nullptr;
}

}  // namespace

Format FormatOf(std::string_view head) {
  // First, since the low bytes of its header's size can look like any other format's mark.
  if (head.size() > 8 && head.substr(4, 4) == "\0\0\0\0"sv &&
      WithoutLeadingSpace(head.substr(8)).starts_with('{')) {
    return Format::kSafetensors;
  }
  if (head.starts_with("\x93NUMPY")) return Format::kNpy;
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6") || head.starts_with("PK\6\6")) {
    return Format::kZip;
  }
  if (head.starts_with("\x1f\x8b")) return Format::kGzip;
  if (head.size() > 2 && head.starts_with("\0\0"sv) && head[2] >= 0x08 && head[2] <= 0x0e) {
    return Format::kIdx;
  }
  const bool is_text = !absl::StrContains(head, '\0');
  return is_text && WithoutLeadingSpace(head).starts_with('{') ? Format::kJson : Format::kOther;
}

void RejectFormat(const std::string& what, std::string_view head, std::string_view expected) {
  if (const char* kind = Describe(head)) Reject(what, "is not ", expected, ": it is ", kind);
  Reject(what, "is damaged, cut off or not ", expected, ": it starts with \"",
         absl::CHexEscape(head.substr(0, 24)), "\"");
}

}  // namespace lull::internal::io
