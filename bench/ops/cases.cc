#include "bench/ops/cases.h"

#include <array>
#include <cstdint>
#include <sstream>
#include <utility>

#include "bench/ops/inputs.h"
#include "lull/contexts.h"
#include "lull/gradients.h"

namespace bench::ops {
namespace {

using namespace lull;

// Elements, rows, columns, batch, an image's side, and the side of a product.
constexpr std::string_view kLetters = "NRCBHK";
struct Size {
  std::string_view name;
  std::array<int64_t, kLetters.size()> values;
};
constexpr Size kSmall = {"small", {120, 6, 20, 1, 8, 16}};
constexpr Size kLarge = {"large", {500000, 500, 1000, 8, 40, 256}};
// A short last axis, and sides that no vector divides. A row with N alone has no such case.
constexpr Size kOdd = {"odd", {500000, 100003, 3, 3, 27, 67}};

std::vector<std::string> Words(std::string_view text) {
  std::vector<std::string> words;
  std::istringstream in{std::string(text)};
  for (std::string word; in >> word;) words.push_back(word);
  return words;
}

std::string AtSize(std::string_view inputs, const Size& size) {
  std::string text;
  for (const char each : inputs) {
    const size_t letter = kLetters.find(each);
    text += letter == kLetters.npos ? std::string(1, each) : std::to_string(size.values[letter]);
  }
  return text;
}

// The row as it is written.
Case Plain(const Row& row, std::string_view group, bool product) {
  return {.row = &row,
          .group = group,
          .product = product,
          .name = std::string(row.name),
          .inputs = std::string(row.inputs),
          .backward = row.variants.find("backward") != row.variants.npos,
          .random = row.variants.find("random") != row.variants.npos};
}

// Each case differs from the large one in few ways, since all combinations would take too long.
void Expand(const Case& plain, bool only_small, std::vector<Case>& cases) {
  const auto add = [&](const Size& size, const std::string& type, bool backward) {
    Case& one = cases.emplace_back(plain);
    one.name += " " + std::string(size.name) + " " + type + (backward ? " backward" : "");
    one.inputs = AtSize(plain.inputs, size);
    one.type = type;
    one.backward = backward;
  };
  std::vector<std::string> types = Words(plain.row->variants);
  std::erase(types, "backward");
  std::erase(types, "random");
  const Size& usual = only_small ? kSmall : kLarge;
  for (const std::string& type : types) add(usual, type, false);
  if (plain.backward) add(usual, types.at(0), true);
  if (only_small) return;
  const auto differs = [&](const Size& size) {
    return AtSize(plain.inputs, size) != AtSize(plain.inputs, kLarge);
  };
  if (differs(kSmall)) add(kSmall, types.at(0), false);
  if (differs(kOdd)) add(kOdd, types.at(0), false);
  if (differs(kOdd) && plain.backward) add(kOdd, types.at(0), true);
}

void AddEveryOp(bool only_small, std::vector<Case>& cases) {
  for (const Rows rows :
       {ElementwiseRows(), ReductionRows(), MovementRows(), CreationRows(), LayerRows()}) {
    for (const Row& row : rows) Expand(Plain(row, kEveryOp, false), only_small, cases);
  }
  for (const Row& row : ScienceRows()) Expand(Plain(row, kScience, false), only_small, cases);
  for (const Row& row : ProductRows()) Expand(Plain(row, kEveryOp, true), only_small, cases);
}

}  // namespace

Results::Results(Tensor one) { tensors.push_back(std::move(one)); }
Results::Results(Tensors many) : tensors(std::move(many)) {}
Results::Results(double number) : host(number) {}
Results::Results(std::vector<float> numbers) : host(std::move(numbers)) {}
Results::Results(Results&&) noexcept = default;
Results::~Results() = default;

std::vector<Case> AllCases() {
  std::vector<Case> cases;
  for (const Row& row : AwkwardProductRows()) cases.push_back(Plain(row, kAwkward, true));
  for (const Row& row : AwkwardRows()) cases.push_back(Plain(row, kAwkward, false));
  for (const Row& row : SizeRows()) cases.push_back(Plain(row, kSizes, false));
  AddEveryOp(false, cases);
  return cases;
}

std::vector<Case> SmallCases() {
  std::vector<Case> cases;
  AddEveryOp(true, cases);
  return cases;
}

std::function<Results()> Prepare(const Case& one) {
  std::array<Tensor, 4> x;
  Tensors watched;
  int stream = 0;
  for (const std::string& word : Words(one.inputs)) {
    Tensor& input = x.at(stream);
    input = Drawn(word, TypeNamed(one.type), stream++);
    if (one.backward && IsFloat(input.dtype()) && !word.starts_with("fixed:")) {
      input = watch(input);
      watched.push_back(input);
    }
  }
  const Code& code = one.row->lull;
  const Op op = code.op != nullptr ? code.op : code.make_op(x[0], x[1], x[2], x[3]);
  if (!one.backward) {
    return [=] {
      const Step step;
      Results results = op(x[0], x[1], x[2], x[3]);
      if (!results.tensors.empty()) eval(results.tensors);
      return results;
    };
  }
  const Tensor y = op(x[0], x[1], x[2], x[3]).tensors.at(0);
  const GradientOptions options = {.seed = DrawnFloats(y.shape(), y.dtype(), kSeedStream)};
  return [=] {
    const Step step;
    Results results = gradients(op(x[0], x[1], x[2], x[3]).tensors[0], watched, options);
    eval(results.tensors);
    return results;
  };
}

}  // namespace bench::ops
