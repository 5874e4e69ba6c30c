// The values of a template, with Python's meanings. What cannot be done with one is a ValueError.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "models/files/json.h"

namespace lull::models::detail::jinja {

class Value;
using List = std::vector<Value>;
using Entries = std::vector<std::pair<std::string, Value>>;
// The one kind that changes. No other value may hold it, so there are no cycles.
using Namespace = std::shared_ptr<std::map<std::string, Value>>;

// In bytes and elements, of one value with all that it holds.
inline constexpr int64_t kMaxWeight = 256 << 20;

template <class... Parts>
[[noreturn]] void Raise(const Parts&... parts) {
  Fail<ValueError>("the chat template failed: ", parts...);
}

// Cheap to copy.
class Value {
 public:
  Value() = default;  // Undefined.
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool flag) : data_(flag) {}
  Value(int64_t number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(const char*) = delete;
  Value(std::string text);
  Value(List list);
  Value(Entries entries);
  Value(Namespace names) : data_(std::move(names)) {}

  bool is_defined() const { return data_.index() != 0; }
  // Null unless it is of that kind.
  template <class T>
  const T* If() const {
    if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, List> ||
                  std::is_same_v<T, Entries>) {
      const auto* shared = std::get_if<std::shared_ptr<const T>>(&data_);
      return shared != nullptr ? shared->get() : nullptr;
    } else {
      return std::get_if<T>(&data_);
    }
  }
  template <class T>
  const T& As() const {
    if (If<T>() == nullptr) Raise(kind(), " is of the wrong type here");
    return *If<T>();
  }
  const char* kind() const;
  int64_t weight() const { return weight_; }

 private:
  void Hold(const Value& inner);

  std::variant<std::monostate, std::nullptr_t, bool, int64_t, double,
               std::shared_ptr<const std::string>, std::shared_ptr<const List>,
               std::shared_ptr<const Entries>, Namespace>
      data_;
  int64_t weight_ = 1;
  int depth_ = 0;
};

bool IsTrue(const Value& x);
bool AreEqual(const Value& a, const Value& b);
std::optional<double> NumberOf(const Value& x);
// As str and json.dumps give it. An indent below 0 is none.
std::string ToText(const Value& x);
std::string ToJson(const Value& x, int64_t indent);
// `name` is for the error.
Value FromJson(const std::string& name, const std::string& text);

// What a loop goes over: a list's elements, a mapping's keys or a text's characters.
Value ElementsOf(const Value& x);
// x[key] and x.key. Undefined if there is none.
Value ItemOf(const Value& x, const Value& key);
// The bounds may be undefined or none.
Value SliceOf(const Value& x, const Value& start, const Value& stop, const Value& step);
// Any binary operator but "and" and "or".
Value Operate(std::string_view symbol, const Value& a, const Value& b);

}  // namespace lull::models::detail::jinja
