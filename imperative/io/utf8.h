// Checks that text is UTF-8.
#pragma once

#include <iconv.h>

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

namespace lull::internal::io {

// It keeps one converter, which is slow to open.
class Utf8Checker {
 public:
  bool Accepts(std::string_view text) {
    if (std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 128; }))
      return true;
    if (converter_ == nullptr) converter_.reset(iconv_open("UTF-8", "UTF-8"));
    std::string source(text), copy(text);
    char *from = source.data(), *to = copy.data();
    size_t left = text.size(), room = left;
    iconv(converter_.get(), &from, &left, &to, &room);
    return left == 0;
  }

 private:
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
};

}  // namespace lull::internal::io
