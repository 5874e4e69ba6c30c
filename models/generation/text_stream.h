// The text of tokens that come one at a time.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lull/models.h"

namespace lull::models::detail {

class TextStream {
 public:
  // The prompt's last tokens decide whether the text starts with a space.
  TextStream(const Tokenizer& tokenizer, std::span<const int64_t> prompt,
             const std::vector<std::string>& stops);

  // These return the text that has become certain: whole characters that cannot start a stop
  // string.
  std::string Add(int64_t token);
  std::string Finish();
  bool has_stopped() const { return has_stopped_; }

 private:
  std::string Release(bool is_final);

  const Tokenizer* tokenizer_;
  const std::vector<std::string>* stops_;
  // The last tokens whose text is out, and that text, followed by those that wait.
  std::vector<int64_t> window_;
  size_t done_ = 0;
  std::string done_text_, held_;
  bool has_stopped_ = false;
};

}  // namespace lull::models::detail
