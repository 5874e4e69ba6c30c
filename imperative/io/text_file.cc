#include "imperative/io/text_file.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace lull::internal::io {
namespace {

constexpr int64_t kMaxTextFileBytes = int64_t{8} << 30;

}  // namespace

TextFile::TextFile(const std::string& path)
    : file_(path),
      name_(NameFile(path)),
      is_gzip_(ReadText(file_.From(0), 2) == "\x1f\x8b"),
      size_(is_gzip_ ? CountRest(file_.Inflated(), kMaxTextFileBytes) : file_.size()) {
  if (size_ > kMaxTextFileBytes) Reject(name_, "holds over 8 GiB of text");
}

kernels::Buffer TextFile::Read(int64_t first, int64_t end) const {
  kernels::Buffer text(end - first);
  if ((is_gzip_ ? file_.Inflated() : file_.From(first))(text.data(), end - first) < end - first)
    Reject(name_, "changed while it was read");
  if (absl::StrContains(TextIn(text), '\0'))
    Reject(name_, "is not text in UTF-8. Save a workbook, or UTF-16, as CSV in UTF-8");
  return text;
}

int64_t TextFile::LineEnd(int64_t from) const {
  constexpr int64_t kStep = 4096;
  for (; from < size_; from += kStep) {
    const size_t at = TextIn(Read(from, std::min(from + kStep, size_))).find('\n');
    if (at != std::string_view::npos) return from + static_cast<int64_t>(at) + 1;
  }
  return size_;
}

}  // namespace lull::internal::io
