#include "imperative/io/quantized_entries.h"

#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "imperative/io/formats.h"
#include "imperative/ops/quantized.h"

namespace lull::internal::io {
namespace {

constexpr std::string_view kNumbersSuffix = ":quantized:numbers",
                           kFormatSuffix = ":quantized:format", kTypeSuffix = ":quantized:type";

// The format has the bits, the group, whether activations are rounded, and then the shape.
Tensor FromEntries(const Tensor& numbers, const Tensor& scales, const Tensor& format, DType dtype) {
  if (DTypeOf(format) != i64 || ShapeOf(format).rank() != 1 || format.size() < 5 ||
      format.size() > 3 + Shape::max_rank)
    Fail<ShapeError>("its format is given as ", DTypeOf(format), " ", ShapeOf(format));
  const std::vector<int64_t> fields = AtOnce(format).to_vector<int64_t>();
  const Shape shape(std::span<const int64_t>(fields).subspan(3));
  if (std::ranges::min(fields) < 0 || std::max(fields[0], fields[1]) > INT32_MAX)
    Fail<ShapeError>("its format is ", Shape(fields));
  graph::CheckShape(shape);
  const graph::Quantization quantization = QuantizationFor(
      {shape, dtype}, {static_cast<int>(fields[0]), static_cast<int>(fields[1]), fields[2] != 0});
  const kernels::QuantizedLayout layout = LayoutOf(shape, quantization);
  if (NodeOf(numbers)->type != Type{NumbersShape(layout), u8} ||
      ShapeOf(scales) != ScalesShape(layout) || !IsFloat(DTypeOf(scales)) ||
      DTypeOf(scales) == f64) {
    Fail<ShapeError>("numbers of ", DTypeOf(numbers), " ", ShapeOf(numbers), " and scales of ",
                     DTypeOf(scales), " ", ShapeOf(scales), " do not fit its format, ",
                     Shape(fields));
  }
  return Assemble({numbers, scales, quantization}, shape);
}

}  // namespace

NamedTensors QuantizedEntries(const Tensor& quantized) {
  const auto [numbers, scales, quantization] = QuantizedPartsOf(quantized);
  std::vector<int64_t> format = {quantization.bits, quantization.group,
                                 quantization.rounds ? 1 : 0};
  format.insert(format.end(), ShapeOf(quantized).begin(), ShapeOf(quantized).end());
  return {{std::string(kNumbersSuffix), numbers},
          {std::string(kScalesSuffix), scales},
          {std::string(kFormatSuffix), from_data(format, {format.size()}, Device::cpu())},
          {std::string(kTypeSuffix), zeros({0}, {quantization.dtype, Device::cpu()})}};
}

NamedTensors JoinQuantized(NamedTensors entries, const std::string& what) {
  std::vector<std::string> names;
  for (const auto& [key, x] : entries) {
    if (key.ends_with(kFormatSuffix)) names.emplace_back(absl::StripSuffix(key, kFormatSuffix));
  }
  for (const std::string& name : names) {
    const auto take = [&](std::string_view suffix) {
      auto entry = entries.extract(name + std::string(suffix));
      if (entry.empty()) Reject(what, "lacks '", name, suffix, "', a part of a quantized tensor");
      return std::move(entry.mapped());
    };
    const Tensor numbers = take(kNumbersSuffix), scales = take(kScalesSuffix),
                 format = take(kFormatSuffix), type = take(kTypeSuffix);
    if (entries.contains(name)) Reject(what, "has two tensors named '", name, "'");
    const auto reject = [&](const Error& error) {
      Reject(what, "has a damaged quantized tensor '", name, "': ", error.what());
    };
    try {
      entries[name] = FromEntries(numbers, scales, format, DTypeOf(type));
    } catch (const ShapeError& error) {
      reject(error);
    } catch (const ValueError& error) {
      reject(error);
    }
  }
  return entries;
}

}  // namespace lull::internal::io
