#include "onnx/import/builder.h"

#include <algorithm>
#include <utility>

namespace lull::onnx::detail {
namespace {

constexpr int64_t kMaxSize = 1 << 30;

}  // namespace

const Attribute* Builder::Find(std::string_view name, std::initializer_list<field::Kind> kinds) {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) return nullptr;
  asked_[found - node_.attributes.begin()] = true;
  if (std::ranges::count(kinds, found->kind) > 0) return &*found;
  Refuse(Text("with another kind of ", name));
  return nullptr;
}

// A writer may leave out a number that is zero.
int64_t Builder::Int(std::string_view name, std::optional<int64_t> otherwise) {
  if (const Attribute* found = Find(name, {field::kInteger}))
    return found->integers.empty() ? 0 : found->integers.back();
  if (!otherwise) Refuse(Text("without ", name));
  return otherwise.value_or(1);
}

double Builder::Float(std::string_view name, double otherwise) {
  const Attribute* found = Find(name, {field::kFloat});
  return found == nullptr ? otherwise : found->floats.empty() ? 0 : found->floats.back();
}

std::optional<Ints> Builder::List(std::string_view name) {
  const Attribute* found = Find(name, {field::kIntegers});
  return found != nullptr ? std::optional(found->integers) : std::nullopt;
}

int Builder::Size(std::string_view name, int least, std::optional<int64_t> otherwise) {
  const int64_t size = Int(name, otherwise);
  if (size < least || size > kMaxSize) Refuse(Text("with ", name, " = ", size));
  return static_cast<int>(std::clamp<int64_t>(size, least, kMaxSize));
}

Ints Builder::Sizes(std::string_view name, int least) {
  Ints sizes = List(name).value_or(Ints());
  for (int64_t& size : sizes) {
    if (size < least || size > kMaxSize)
      Refuse(Text("with ", std::exchange(size, least), " in ", name));
  }
  return sizes;
}

int Builder::Choice(std::string_view name, std::initializer_list<std::string_view> options) {
  const Names texts = Texts(name);
  if (texts.empty()) return 0;
  const auto* const found = std::ranges::find(options, texts[0]);
  if (found != options.end()) return static_cast<int>(found - options.begin());
  Refuse(Text("with ", name, " = ", Quoted(texts[0])));
  return 0;
}

Names Builder::Texts(std::string_view name) {
  const Attribute* found = Find(name, {field::kText, field::kTexts});
  return found != nullptr ? found->texts : Names();
}

std::optional<DType> Builder::Type(std::string_view name) {
  const int64_t code = Int(name, 0);
  if (code != 0 && !DTypeOf(code)) problems_.insert("the type " + NameOfType(code));
  return DTypeOf(code);
}

Tensor Builder::TensorOf(std::string_view name) {
  const Attribute* found = Find(name, {field::kTensor});
  return found != nullptr ? found->tensor : Tensor();
}

std::shared_ptr<const Body> Builder::Subgraph(std::string_view name) {
  const Attribute* found = Find(name, {field::kGraph});
  if (found != nullptr && found->graph != nullptr)
    return std::make_shared<Body>(compile_(*found->graph));
  Refuse(Text("without ", name));
  return std::make_shared<Body>();
}

bool Builder::Has(std::string_view name) const {
  return std::ranges::count(node_.attributes, name, &Attribute::name) > 0;
}

void Builder::Ignore(std::initializer_list<std::string_view> names) {
  for (size_t i = 0; i < asked_.size(); ++i) {
    if (std::ranges::count(names, node_.attributes[i].name) > 0) asked_[i] = true;
  }
}

void Builder::Refuse(const std::string& words) { problems_.insert(node_.op + " " + words); }

void Builder::Finish() {
  for (size_t i = 0; i < asked_.size(); ++i) {
    if (!asked_[i]) Refuse("with the attribute " + Quoted(node_.attributes[i].name));
  }
}

OpDefinition Plain(size_t least_inputs, size_t most_inputs, Action action) {
  return {least_inputs, most_inputs, [action = std::move(action)](Builder&) { return action; }};
}

}  // namespace lull::onnx::detail
