// .npy: a mark, a version, the header's size, the header as a Python dict, and the elements.
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "imperative/io/formats.h"

namespace lull::internal::io {
namespace {

constexpr std::string_view kNpyMark = "\x93NUMPY";
// NumPy itself reads no more than 10,000 unless it is asked to.
constexpr int64_t kMaxHeaderBytes = 1 << 20;

// The few Python literals that a header holds.
struct Parser {
  [[noreturn]] void RejectHere() const {
    Reject(what, "is damaged: its header makes no sense at \"",
           absl::CHexEscape(rest.substr(0, 24)), "\"");
  }
  bool Accept(std::string_view token) {
    rest = absl::StripLeadingAsciiWhitespace(rest);
    return absl::ConsumePrefix(&rest, token);
  }
  void Expect(std::string_view token) {
    if (!Accept(token)) RejectHere();
  }
  // Up to and with the closing bracket. A comma may follow the last item.
  void Items(std::string_view closing, const std::function<void()>& item) {
    while (!Accept(closing)) {
      item();
      if (!Accept(",")) return Expect(closing);
    }
  }
  std::string_view Text() {
    const char quote = Accept("\"") ? '"' : (Expect("'"), '\'');
    const size_t size = rest.find(quote);
    if (size == std::string_view::npos) RejectHere();
    return std::exchange(rest, rest.substr(size + 1)).substr(0, size);
  }
  bool Boolean() { return Accept("True") || (Expect("False"), false); }
  std::vector<int64_t> Sizes() {
    std::vector<int64_t> sizes;
    Expect("(");
    Items(")", [&] {
      const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
      if (!absl::SimpleAtoi(digits, &sizes.emplace_back())) RejectHere();
      rest.remove_prefix(digits.size());
      Accept("L");  // From Python 2.
    });
    return sizes;
  }

  const std::string& what;
  std::string_view rest;
};

std::string ReadHeaderText(const std::string& what, const Source& source) {
  const std::string head = ReadText(source, 8);
  if (!head.starts_with(kNpyMark)) RejectFormat(what, head + ReadText(source, kHeadBytes), ".npy");
  if (head.size() < 8) Reject(what, "is cut off in its header");
  const int major = static_cast<uint8_t>(head[6]), minor = static_cast<uint8_t>(head[7]);
  if (major < 1 || major > 3 || minor != 0) {
    Reject(what, "has version ", major, ".", minor, " of .npy, but lull reads 1.0, 2.0 and 3.0");
  }
  uint32_t size = 0;
  const int width = major == 1 ? 2 : 4;
  if (source(&size, width) != width) Reject(what, "is cut off in its header");
  if (size > kMaxHeaderBytes) Reject(what, "is damaged: its header claims ", size, " bytes");
  std::string text = ReadText(source, size);
  if (text.size() != size) Reject(what, "is cut off in its header");
  return text;
}

Array ArrayOf(const std::string& what, std::string_view descr, const Shape& shape,
              bool fortran_order) {
  const std::string_view name = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (name.starts_with('O'))
    return Unreadable(what, shape, "holds a pickle of Python objects, which could run any code");
  const Element* element = FindElement(&Element::numpy, name);
  if (element == nullptr)
    return Unreadable(what, shape,
                      "has the type '" + absl::CHexEscape(descr) + "', which lull lacks");
  return {what, *element, shape, descr.starts_with('>'), fortran_order};
}

}  // namespace

Array ReadNpyHeader(const std::string& what, const Source& source) {
  const std::string text = ReadHeaderText(what, source);
  if (absl::StrContains(text, "'descr': ["))
    return Unreadable(what, {}, "has a structured type, which lull lacks");
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
  Parser parser{what, text};
  parser.Expect("{");
  parser.Items("}", [&] {
    const std::string_view key = parser.Text();
    parser.Expect(":");
    if (key == "descr") {
      descr = parser.Text();
    } else if (key == "fortran_order") {
      fortran_order = parser.Boolean();
    } else if (key == "shape") {
      shape = parser.Sizes();
    } else {
      Reject(what, "is damaged: its header has the key '", absl::CHexEscape(key), "'");
    }
  });
  if (!absl::StripAsciiWhitespace(parser.rest).empty()) parser.RejectHere();
  if (!descr || !fortran_order || !shape) {
    Reject(what, "is damaged: its header lacks one of 'descr', 'fortran_order' and 'shape'");
  }
  return ArrayOf(what, *descr, *shape, *fortran_order);
}

std::string NpyHeader(const Tensor& tensor) {
  const Element& element = ElementOf(tensor.dtype());
  std::string text =
      absl::StrCat("{'descr': '", element.bytes == 1 ? "|" : "<", element.numpy,
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(tensor.shape(), ", "),
                   tensor.shape().rank() == 1 ? "," : "", "), }");
  // With the ten bytes before and the newline, it aligns the elements to 64.
  text.append(-(text.size() + 11) % 64, ' ');
  return absl::StrCat(kNpyMark, LittleEndian(1, 2), LittleEndian(text.size() + 1, 2), text, "\n");
}

}  // namespace lull::internal::io
