#include "models/jinja/builtins.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "models/text/unicode.h"

namespace lull::models::detail::jinja {
namespace {

constexpr int64_t kMaxRange = 100'000;

// Python's spaces include four separators that Unicode's do not.
bool IsPythonSpace(int32_t code) { return IsSpace(code) || (code >= 0x1c && code <= 0x1f); }

std::string Stripped(std::string_view text, const Value& set, bool left, bool right) {
  const auto* listed = set.If<std::string>();
  const auto goes = [&](int32_t code) {
    std::string character;
    AppendCharacter(code, character);
    return listed != nullptr ? absl::StrContains(*listed, character) : IsPythonSpace(code);
  };
  if (left) text = TrimStart(text, goes);
  return std::string(right ? TrimEnd(text, goes) : text);
}

// The first so many characters are in capitals, and the rest are not.
std::string Recased(std::string_view text, size_t capitals) {
  std::string result;
  size_t count = 0;
  ForEachCharacter(text, [&](Character c) {
    if (c.bytes.size() == 1 && c.code > 0x7f) return void(result += c.bytes);  // An escape.
    AppendCharacter(count++ < capitals ? utf8proc_toupper(c.code) : utf8proc_tolower(c.code),
                    result);
  });
  return result;
}

List Split(const std::string& text, const Value& separator, int64_t most) {
  List parts;
  const auto add = [&](std::string_view part) {
    if (std::ssize(parts) > kMaxWeight / 128) Raise("a text has too many parts");
    parts.emplace_back(std::string(part));
  };
  if (const auto* at = separator.If<std::string>()) {
    if (at->empty()) Raise("a separator is empty");
    const int limit = most < 0 ? INT32_MAX : static_cast<int>(std::min<int64_t>(most, INT32_MAX));
    for (const std::string_view part :
         absl::StrSplit(text, absl::MaxSplits(absl::ByString(*at), limit)))
      add(part);
    return parts;
  }
  for (std::string_view rest = text; !(rest = TrimStart(rest, IsPythonSpace)).empty();) {
    const std::string_view after =
        std::ssize(parts) == most
            ? ""
            : TrimStart(rest, [](int32_t code) { return !IsPythonSpace(code); });
    add(rest.substr(0, rest.size() - after.size()));
    rest = after;
  }
  return parts;
}

std::string Joined(const List& parts, const std::string& separator) {
  std::string text;
  for (const Value& part : parts) {
    absl::StrAppend(&text, &part != parts.data() ? separator : "", ToText(part));
    if (std::ssize(text) > kMaxWeight) Raise("a text is too long");
  }
  return text;
}

// select, reject, selectattr and rejectattr.
List Selected(std::string_view filter, const List& elements, const List& given) {
  const ptrdiff_t test = filter.ends_with("attr") ? 1 : 0;
  if (std::ssize(given) < test) Raise(filter, " needs an attribute");
  const Arguments rest{List(given.begin() + std::min(test + 1, std::ssize(given)), given.end())};
  List kept;
  for (const Value& element : elements) {
    const Value x = test > 0 ? ItemOf(element, given[0]) : element;
    const bool passes =
        std::ssize(given) > test ? CallTest(given[test].As<std::string>(), x, rest) : IsTrue(x);
    if (passes == filter.starts_with("select")) kept.push_back(element);
  }
  return kept;
}

void RequireOnly(const Arguments& arguments, std::string_view callee,
                 std::initializer_list<std::string_view> names) {
  for (const auto& [name, value] : arguments.named) {
    if (std::ranges::count(names, name) == 0)
      Raise("the argument ", name, " of ", callee, " is not supported");
  }
}

Value CallListFilter(std::string_view name, const Value& x, const Arguments& arguments) {
  RequireOnly(arguments, name, {name == "map" ? "attribute" : ""});
  Value held;
  const auto all = [&]() -> const List& { return (held = ElementsOf(x)).As<List>(); };
  if (name == "list") return ElementsOf(x);
  if (name == "length" || name == "count") {
    const auto* text = x.If<std::string>();
    return int64_t{text != nullptr ? std::ranges::count_if(*text, StartsCharacter)
                                   : std::ssize(all())};
  }
  if (name == "first" || name == "last")
    return ItemOf(ElementsOf(x), int64_t{name == "first" ? 0 : -1});
  if (name == "reverse") return SliceOf(x, {}, {}, int64_t{-1});
  if (name == "join") return Joined(all(), ToText(arguments.Get(0, "")));
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr")
    return Selected(name, all(), arguments.given);
  if (name != "map") Raise("the filter ", name, " is not supported");
  const Value attribute = arguments.Get(SIZE_MAX, "attribute");
  List mapped;
  for (const Value& element : all()) {
    mapped.push_back(attribute.is_defined()
                         ? ItemOf(element, attribute)
                         : CallFilter(arguments.Get(0, "").As<std::string>(), element, {}));
  }
  return mapped;
}

Value CallTextMethod(std::string_view name, const std::string& text, const Arguments& arguments) {
  const Value first = arguments.Get(0, "sep");
  if (name == "strip" || name == "lstrip" || name == "rstrip")
    return Stripped(text, first, name[0] != 'r', name[0] != 'l');
  if (name == "upper" || name == "lower" || name == "capitalize")
    return Recased(text, name == "upper" ? SIZE_MAX : name == "lower" ? 0 : 1);
  if (name == "split")
    return Split(text, first, arguments.Get(1, "maxsplit", int64_t{-1}).As<int64_t>());
  if (name == "join") return Joined(ElementsOf(first).As<List>(), text);
  if (name == "replace") {
    return Joined(
        Split(text, first.As<std::string>(), arguments.Get(2, "count", int64_t{-1}).As<int64_t>()),
        arguments.Get(1, "").As<std::string>());
  }
  if (name != "startswith" && name != "endswith") Raise("the method ", name, " is not supported");
  return std::ranges::any_of(first.If<List>() != nullptr ? first.As<List>() : List{first},
                             [&](const Value& end) {
                               return name[0] == 's' ? text.starts_with(end.As<std::string>())
                                                     : text.ends_with(end.As<std::string>());
                             });
}

}  // namespace

Value Arguments::Get(size_t place, std::string_view name, const Value& otherwise) const {
  if (place < given.size()) return given[place];
  const auto found = std::ranges::find(named, name, &Entries::value_type::first);
  return found != named.end() ? found->second : otherwise;
}

Value CallFilter(std::string_view name, const Value& x, const Arguments& arguments) {
  if (name == "string") return ToText(x);
  if (name == "safe") return x;
  if (name == "trim") return CallTextMethod("strip", ToText(x), arguments);
  if (name == "upper" || name == "lower" || name == "capitalize" || name == "replace")
    return CallTextMethod(name, ToText(x), arguments);
  if (name == "items") return x.is_defined() ? CallMethod(name, x, arguments) : List();
  if (name == "default" || name == "d") {
    const bool stays = IsTrue(arguments.Get(1, "boolean")) ? IsTrue(x) : x.is_defined();
    return stays ? x : arguments.Get(0, "default_value", std::string());
  }
  if (name != "tojson") return CallListFilter(name, x, arguments);
  RequireOnly(arguments, name,
              {"indent", IsTrue(arguments.Get(0, "ensure_ascii")) ? "" : "ensure_ascii"});
  const Value indent = arguments.Get(1, "indent");
  return ToJson(x, indent.If<int64_t>() != nullptr ? indent.As<int64_t>() : -1);
}

bool CallTest(std::string_view name, const Value& x, const Arguments& arguments) {
  const bool is_text = x.If<std::string>() != nullptr, is_mapping = x.If<Entries>() != nullptr;
  if (name == "defined" || name == "undefined") return x.is_defined() == (name == "defined");
  if (name == "none") return x.If<std::nullptr_t>() != nullptr;
  if (name == "string") return is_text;
  if (name == "mapping") return is_mapping;
  if (name == "number") return NumberOf(x).has_value();
  if (name == "integer") return x.If<int64_t>() != nullptr;
  if (name == "boolean") return x.If<bool>() != nullptr;
  if (name == "true" || name == "false")
    return x.If<bool>() != nullptr && x.As<bool>() == (name == "true");
  if (name == "iterable" || name == "sequence")
    return is_text || is_mapping || x.If<List>() != nullptr || !x.is_defined();
  if (name == "odd" || name == "even") return (x.As<int64_t>() % 2 != 0) == (name == "odd");
  if (name == "equalto" || name == "eq" || name == "==") return AreEqual(x, arguments.Get(0, ""));
  if (name == "ne" || name == "!=") return !AreEqual(x, arguments.Get(0, ""));
  if (name != "in") Raise("the test ", name, " is not supported");
  return IsTrue(Operate(name, x, arguments.Get(0, "")));
}

Value CallMethod(std::string_view name, const Value& x, const Arguments& arguments) {
  if (const auto* text = x.If<std::string>()) return CallTextMethod(name, *text, arguments);
  const auto* entries = x.If<Entries>();
  if (entries == nullptr ||
      (name != "get" && name != "keys" && name != "values" && name != "items"))
    Raise("the method ", name, " of ", x.kind(), " is not supported");
  if (name == "get") {
    const Value found = ItemOf(x, arguments.Get(0, ""));
    return found.is_defined() ? found : arguments.Get(1, "", nullptr);
  }
  List list;
  for (const auto& [key, value] : *entries)
    list.push_back(name == "keys"     ? Value(key)
                   : name == "values" ? value
                                      : Value(List{key, value}));
  return list;
}

bool IsFunction(std::string_view name) {
  return name == "namespace" || name == "range" || name == "raise_exception" ||
         name == "strftime_now";
}

Value CallFunction(std::string_view name, const Arguments& arguments) {
  if (!IsFunction(name)) Raise("the function ", name, " is not supported");
  if (name == "raise_exception") Raise(ToValidUtf8(ToText(arguments.Get(0, "message"))));
  if (name == "namespace") {
    const Value checked(arguments.named);
    return std::make_shared<Namespace::element_type>(arguments.named.begin(),
                                                     arguments.named.end());
  }
  if (name == "strftime_now") {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    std::array<char, 256> text{};
    const Value format = arguments.Get(0, "format");
    return ToValidUtf8(
        {text.data(), std::strftime(text.data(), text.size(), format.As<std::string>().c_str(),
                                    localtime_r(&now, &local))});
  }
  const bool has_start = arguments.given.size() > 1;
  const int64_t stop = arguments.Get(has_start ? 1 : 0, "").As<int64_t>(),
                step = arguments.Get(2, "", int64_t{1}).As<int64_t>();
  List numbers;
  for (int64_t at = has_start ? arguments.given[0].As<int64_t>() : 0;
       step < 0 ? at > stop : at < stop;) {
    if (std::ssize(numbers) == kMaxRange) Raise("a range has over ", kMaxRange, " numbers");
    numbers.emplace_back(at);
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return numbers;
}

}  // namespace lull::models::detail::jinja
