#include "models/jinja/value.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "models/text/unicode.h"

namespace lull::models::detail::jinja {
namespace {

void CheckWeight(double weight) {
  if (weight > kMaxWeight) Raise("a value has over ", kMaxWeight, " bytes");
}

void AppendQuoted(std::string_view text, char quote, std::string& out) {
  out += quote;
  for (const char c : text) {
    const size_t named = std::string_view("\n\r\t\b\f").substr(0, quote == '"' ? 5 : 3).find(c);
    if (c == quote || c == '\\' || named != std::string_view::npos) {
      out += {'\\', named != std::string_view::npos ? "nrtbf"[named] : c};
    } else if (c >= 0 && c < ' ') {
      out += quote == '"' ? absl::StrFormat("\\u%04x", c) : absl::StrFormat("\\x%02x", c);
    } else {
      out += c;
    }
  }
  out += quote;
}

// As JSON, or as Python's repr.
struct Printer {
  void Quote(const std::string& text) {
    const bool prefers_double = absl::StrContains(text, '\'') && !absl::StrContains(text, '"');
    AppendQuoted(text, is_json || prefers_double ? '"' : '\'', out);
  }

  void PrintAll(const auto& items, const char* brackets, int64_t depth, const auto& print) {
    const auto new_line = [&](int64_t level) {
      if (indent >= 0) out.append("\n").append(level * indent, ' ');
      CheckWeight(static_cast<double>(out.size()));
    };
    out += brackets[0];
    for (const auto& item : items) {
      if (&item != items.data()) out += indent >= 0 ? "," : ", ";
      new_line(depth + 1);
      print(item);
    }
    if (!items.empty()) new_line(depth);
    out += brackets[1];
  }

  void Print(const Value& x, int64_t depth) {
    if (const auto* text = x.If<std::string>()) return Quote(*text);
    if (const auto* list = x.If<List>())
      return PrintAll(*list, "[]", depth, [&](const Value& item) { Print(item, depth + 1); });
    if (const auto* entries = x.If<Entries>()) {
      return PrintAll(*entries, "{}", depth, [&](const auto& entry) {
        Quote(entry.first);
        out += ": ";
        Print(entry.second, depth + 1);
      });
    }
    if (const auto* flag = x.If<bool>())
      return void(out += is_json ? (*flag ? "true" : "false") : *flag ? "True" : "False");
    if (const auto* number = x.If<int64_t>()) return absl::StrAppend(&out, *number);
    if (const auto* number = x.If<double>()) return void(out += Json(*number).dump());
    if (x.If<std::nullptr_t>() == nullptr) Raise(x.kind(), " cannot be printed");
    out += is_json ? "null" : "None";
  }

  bool is_json;
  int64_t indent;
  std::string out;
};

Value FromParsed(const nlohmann::ordered_json& json) {
  if (json.is_array()) {
    List list;
    for (const auto& item : json) list.push_back(FromParsed(item));
    return list;
  }
  if (json.is_object()) {
    Entries entries;
    for (const auto& [key, item] : json.items()) entries.emplace_back(key, FromParsed(item));
    return entries;
  }
  if (json.is_string()) return json.get<std::string>();
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  return json.is_null() ? Value(nullptr) : Value(json.get<double>());
}

bool Contains(const Value& whole, const Value& part) {
  if (const auto* text = whole.If<std::string>())
    return absl::StrContains(*text, part.As<std::string>());
  const Value elements = ElementsOf(whole);
  return std::ranges::any_of(elements.As<List>(),
                             [&](const Value& x) { return AreEqual(x, part); });
}

Value Compare(std::string_view symbol, const Value& a, const Value& b) {
  const std::partial_ordering order = NumberOf(a) && NumberOf(b)
                                          ? *NumberOf(a) <=> *NumberOf(b)
                                          : a.As<std::string>() <=> b.As<std::string>();
  return (symbol[0] == '<' ? order < 0 : order > 0) || (symbol.ends_with('=') && order == 0);
}

// In doubles, which hold any count that a template makes.
Value Calculate(std::string_view symbol, const Value& a, const Value& b) {
  if (!NumberOf(a) || !NumberOf(b)) Raise(symbol, " does not take ", a.kind(), " and ", b.kind());
  const double x = *NumberOf(a), y = *NumberOf(b);
  const double result = symbol == "+"    ? x + y
                        : symbol == "-"  ? x - y
                        : symbol == "*"  ? x * y
                        : symbol == "/"  ? x / y
                        : symbol == "//" ? std::floor(x / y)
                                         : x - y * std::floor(x / y);
  if (!(std::abs(result) < 0x1p53)) Raise(x, " ", symbol, " ", y, " is out of range");
  const bool is_float = symbol == "/" || a.If<double>() != nullptr || b.If<double>() != nullptr;
  return is_float ? Value(result) : Value(static_cast<int64_t>(result));
}

}  // namespace

Value::Value(std::string text) : weight_(1 + std::ssize(text)) {
  CheckWeight(static_cast<double>(weight_));
  data_ = std::make_shared<const std::string>(std::move(text));
}

Value::Value(List list) {
  for (const Value& inner : list) Hold(inner);
  data_ = std::make_shared<const List>(std::move(list));
}

Value::Value(Entries entries) {
  for (const auto& [key, inner] : entries) {
    weight_ += std::ssize(key);
    Hold(inner);
  }
  data_ = std::make_shared<const Entries>(std::move(entries));
}

void Value::Hold(const Value& inner) {
  if (inner.If<Namespace>() != nullptr) Raise("a namespace cannot be put into another value");
  CheckWeight(static_cast<double>(weight_ += inner.weight_ + int64_t{sizeof(Value)}));
  if ((depth_ = std::max(depth_, inner.depth_ + 1)) > kMaxJsonDepth)
    Raise("a value nests over ", kMaxJsonDepth, " deep");
}

const char* Value::kind() const {
  constexpr std::array kKinds = {
      "an undefined value", "none",   "a boolean", "an integer", "a float",
      "a string",           "a list", "a mapping", "a namespace"};
  return kKinds[data_.index()];
}

std::optional<double> NumberOf(const Value& x) {
  if (const auto* flag = x.If<bool>()) return *flag ? 1 : 0;
  if (const auto* number = x.If<int64_t>()) return static_cast<double>(*number);
  return x.If<double>() != nullptr ? std::optional(x.As<double>()) : std::nullopt;
}

bool IsTrue(const Value& x) {
  return NumberOf(x) ? *NumberOf(x) != 0 : x.weight() > 1 || x.If<Namespace>() != nullptr;
}

bool AreEqual(const Value& a, const Value& b) {
  if (NumberOf(a) || NumberOf(b)) return NumberOf(a) == NumberOf(b);
  if (std::string_view(a.kind()) != b.kind() || a.weight() != b.weight()) return false;
  if (const auto* text = a.If<std::string>()) return *text == b.As<std::string>();
  if (const auto* list = a.If<List>()) return std::ranges::equal(*list, b.As<List>(), AreEqual);
  if (const auto* names = a.If<Namespace>()) return *names == b.As<Namespace>();
  const auto* entries = a.If<Entries>();
  return entries == nullptr || std::ranges::all_of(*entries, [&](const auto& entry) {
           return AreEqual(entry.second, ItemOf(b, entry.first));
         });
}

std::string ToText(const Value& x) {
  if (const auto* text = x.If<std::string>()) return *text;
  Printer printer{false, -1};
  if (x.is_defined()) printer.Print(x, 0);
  return printer.out;
}

std::string ToJson(const Value& x, int64_t indent) {
  if (indent > 64) Raise("an indent of ", indent, " is too wide");
  Printer printer{true, indent};
  printer.Print(x, 0);
  return printer.out;
}

Value FromJson(const std::string& name, const std::string& text) try {
  CheckNesting(text);
  return FromParsed(nlohmann::ordered_json::parse(text));
} catch (const std::exception& error) {
  Fail<ValueError>("the chat's variable ", name, " is not JSON: ", error.what());
}

Value ElementsOf(const Value& x) {
  List list;
  if (const auto* text = x.If<std::string>()) {
    CheckWeight(static_cast<double>(text->size()) * 2 * sizeof(Value));
    ForEachCharacter(*text, [&](Character c) { list.emplace_back(std::string(c.bytes)); });
  } else if (const auto* entries = x.If<Entries>()) {
    for (const auto& [key, value] : *entries) list.emplace_back(key);
  } else if (x.is_defined()) {
    if (x.If<List>() == nullptr) Raise(x.kind(), " has no elements");
    return x;
  }
  return list;
}

Value ItemOf(const Value& x, const Value& key) {
  if (!x.is_defined()) Raise("an undefined value has no ", ToText(key));
  if (const auto* name = key.If<std::string>()) {
    if (const auto* names = x.If<Namespace>())
      return (*names)->contains(*name) ? (*names)->at(*name) : Value();
    const auto* entries = x.If<Entries>();
    if (entries == nullptr) return {};
    const auto found = std::ranges::find(*entries, *name, &Entries::value_type::first);
    return found != entries->end() ? found->second : Value();
  }
  if (key.If<int64_t>() == nullptr || (x.If<List>() == nullptr && x.If<std::string>() == nullptr))
    return {};
  const Value elements = ElementsOf(x);
  const int64_t index = key.As<int64_t>(), size = std::ssize(elements.As<List>());
  return index >= -size && index < size ? elements.As<List>()[index < 0 ? index + size : index]
                                        : Value();
}

Value SliceOf(const Value& x, const Value& start, const Value& stop, const Value& step) {
  const Value elements = ElementsOf(x);
  const int64_t size = std::ssize(elements.As<List>());
  const auto is_given = [](const Value& bound) {
    return bound.is_defined() && bound.If<std::nullptr_t>() == nullptr;
  };
  const int64_t by = is_given(step) ? std::clamp(step.As<int64_t>(), -size - 1, size + 1) : 1;
  if (by == 0) Raise("a slice's step is 0");
  const int64_t low = by > 0 ? 0 : -1, high = size + low;
  const auto place = [&](const Value& bound, int64_t otherwise) {
    if (!is_given(bound)) return otherwise;
    return std::clamp(bound.As<int64_t>() + (bound.As<int64_t>() < 0 ? size : 0), low, high);
  };
  List picked;
  for (int64_t at = place(start, by > 0 ? low : high), end = place(stop, by > 0 ? high : low);
       by > 0 ? at < end : at > end; at += by)
    picked.push_back(elements.As<List>()[at]);
  if (x.If<std::string>() == nullptr) return picked;
  std::string text;
  for (const Value& character : picked) text += character.As<std::string>();
  return text;
}

Value Operate(std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") return AreEqual(a, b) == (symbol == "==");
  if (symbol == "in") return Contains(b, a);
  if (symbol[0] == '<' || symbol[0] == '>') return Compare(symbol, a, b);
  const auto* text = a.If<std::string>();
  if (symbol == "~") return ToText(a) + ToText(b);
  if (symbol == "+" && text != nullptr && b.If<std::string>() != nullptr)
    return *text + b.As<std::string>();
  if (symbol == "+" && a.If<List>() != nullptr) {
    List both = a.As<List>();
    both.insert(both.end(), b.As<List>().begin(), b.As<List>().end());
    return both;
  }
  if (symbol != "*" || text == nullptr) return Calculate(symbol, a, b);
  CheckWeight(static_cast<double>(a.weight()) * static_cast<double>(b.As<int64_t>()));
  std::string repeated;
  for (int64_t i = 0; i < b.As<int64_t>() && !text->empty(); ++i) repeated += *text;
  return repeated;
}

}  // namespace lull::models::detail::jinja
