// Sequences and optional values, within a model. An empty optional is a Value that is undefined.
#include <algorithm>

#include "onnx/ops/ops.h"

namespace lull::onnx::detail {
namespace {

// In [0, size + added). By default the last.
ptrdiff_t PositionIn(const Values& items, const Value& given, int added = 0) {
  const int64_t size = std::ssize(items),
                position = given.defined() ? given.integer() : size + added - 1;
  if (position < -size || position >= size + added)
    Fail<ValueError>("position ", position, " is out of range for ", size, " items");
  return position < 0 ? position + size : position;
}

Value Item(const Value& x) {
  x.dtype();  // It must be a tensor.
  return x;
}

Value Constructed(const Inputs& x) {
  Values items = x.From(0);
  std::ranges::for_each(items, Item);
  return Value(std::move(items));
}

Value Inserted(const Inputs& x) {
  Values items = x[0].items();
  items.insert(items.begin() + PositionIn(items, x[2], 1), Item(x[1]));
  return Value(std::move(items));
}

Value Erased(const Inputs& x) {
  Values items = x[0].items();
  items.erase(items.begin() + PositionIn(items, x[1]));
  return Value(std::move(items));
}

Action BuildSplitToSequence(Builder& node) {
  return [given = node.Int("axis", 0), keeps = node.Flag("keepdims", true)](const Inputs& x) {
    const int axis = x[0].axis(given);
    const int64_t size = x[0].size(axis);
    Ints sizes = x[1].defined() ? x[1].integers() : Ints{1};
    if (!x[1].defined() || x[1].rank() == 0) {
      const int64_t each = sizes[0];
      if (each < 1 || size / each > kMaxNodes)
        Fail<ValueError>("it cannot cut ", size, " into parts of ", each);
      sizes.assign(size / each, each);
      if (size % each != 0) sizes.push_back(size % each);
    }
    Values items;
    for (const Tensor& part : split(x.tensor(0), sizes, axis))
      items.emplace_back(keeps || x[1].defined() ? part : squeeze(part, axis));
    return Value(std::move(items));
  };
}

Action BuildConcatFromSequence(Builder& node) {
  return [axis = node.Int("axis"), is_new = node.Flag("new_axis")](const Inputs& x) {
    Values items = x[0].items();
    if (items.empty()) Fail<ValueError>("the sequence is empty");
    for (Value& item : items) item = is_new ? expand_dims(item.tensor(), item.axis(axis, 1)) : item;
    return Joined(items, items[0].axis(is_new && axis < 0 ? axis + items[0].rank() : axis));
  };
}

Action BuildSequenceEmpty(Builder& node) {
  node.Type("dtype");
  return [](const Inputs&) { return Value(Values()); };
}

Action BuildOptional(Builder& node) {
  node.Ignore({"type"});
  return [](const Inputs& x) { return x[0]; };
}

}  // namespace

void AddSequenceOps(OpTable& ops) {
  using X = const Inputs&;
  ops.insert({
      {"SequenceEmpty", {0, 0, BuildSequenceEmpty}},
      {"SequenceConstruct", Plain(1, kAnyNumber, Constructed)},
      {"SequenceInsert", Plain(2, 3, Inserted)},
      {"SequenceErase", Plain(1, 2, Erased)},
      {"SequenceAt", Plain(2, 2, [](X x) { return x[0].items()[PositionIn(x[0].items(), x[1])]; })},
      {"SequenceLength", Plain(1, 1, [](X x) { return Value::Scalar(x[0].items().size(), i64); })},
      {"SplitToSequence", {1, 2, BuildSplitToSequence}},
      {"ConcatFromSequence", {1, 1, BuildConcatFromSequence}},
      {"Optional", {0, 1, BuildOptional}},
      {"OptionalGetElement", Plain(1, 1, [](X x) { return x[0]; })},
      {"OptionalHasElement",
       Plain(0, 1, [](X x) { return Value::Scalar(x[0].defined(), boolean); })},
  });
}

}  // namespace lull::onnx::detail
