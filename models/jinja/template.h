// The part of Jinja that chat templates use. A template reaches nothing but its variables and the
// date, and its time and memory are bounded.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "models/jinja/value.h"

namespace lull::models::detail::jinja {

inline constexpr size_t kMaxTemplateBytes = 1 << 20;

// Of one rendering.
struct Context {
  // Counts bytes and elements that have been handled, and passes the value on.
  Value Spend(Value value, int64_t more = 0);

  std::vector<std::map<std::string, Value, std::less<>>> scopes;
  std::string out;
  int64_t budget;
};

enum class Flow : uint8_t { kOn, kBreak, kContinue };
using Template = std::function<Flow(Context&)>;

// Refuses what it does not understand.
Template Parse(std::string_view source);
// A later variable of the same name wins. Throws ValueError.
std::string Render(const Template& parsed, const Entries& variables);

}  // namespace lull::models::detail::jinja
