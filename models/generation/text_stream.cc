#include "models/generation/text_stream.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "models/text/unicode.h"

namespace lull::models::detail {
namespace {

// A character has at most so many tokens, and bytes that make none must not wait for good.
constexpr size_t kContextTokens = 4, kMaxWaiting = 16;

}  // namespace

TextStream::TextStream(const Tokenizer& tokenizer, std::span<const int64_t> prompt,
                       const std::vector<std::string>& stops)
    : tokenizer_(&tokenizer), stops_(&stops) {
  for (size_t count = 1;
       count <= std::min(prompt.size(), kContextTokens) && prompt.last(count)[0] < tokenizer.size();
       ++count) {
    window_.assign(prompt.end() - static_cast<ptrdiff_t>(count), prompt.end());
    done_text_ = tokenizer.decode(window_);
    if (!done_text_.starts_with(kReplacement)) break;
  }
  done_ = window_.size();
}

std::string TextStream::Add(int64_t token) {
  // A model may have more rows than its tokenizer has tokens.
  if (token < tokenizer_->size()) window_.push_back(token);
  return Release(/*is_final=*/false);
}

std::string TextStream::Finish() { return has_stopped_ ? "" : Release(/*is_final=*/true); }

std::string TextStream::Release(bool is_final) {
  const std::string text = tokenizer_->decode(window_);
  const bool is_broken = text.ends_with(kReplacement) && window_.size() - done_ < kMaxWaiting;
  if (text != done_text_ && (is_final || !is_broken)) {
    window_.erase(window_.begin(), window_.begin() + static_cast<ptrdiff_t>(done_));
    const std::string alone = tokenizer_->decode(window_);
    held_ += text.starts_with(done_text_) ? text.substr(done_text_.size()) : alone;
    done_ = window_.size();
    done_text_ = alone;
  }
  size_t stop_at = std::string::npos, certain = held_.size();
  for (const std::string& stop : *stops_) {
    stop_at = std::min(stop_at, held_.find(stop));
    for (size_t at = held_.size() - std::min(held_.size(), stop.size()); at < certain && !is_final;
         ++at) {
      if (stop.starts_with(std::string_view(held_).substr(at))) certain = at;
    }
  }
  has_stopped_ = stop_at != std::string::npos;
  if (has_stopped_) certain = stop_at;
  return std::exchange(held_, held_.substr(certain)).substr(0, certain);
}

}  // namespace lull::models::detail
