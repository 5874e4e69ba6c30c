#include "imperative/io/sparse_entries.h"

#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "imperative/core/record.h"
#include "imperative/io/formats.h"
#include "imperative/io/quantized_entries.h"

namespace lull::internal::io {
namespace {

std::vector<std::string> PartNames(Storage storage) {
  if (storage == Storage::csr) return {":csr:values", ":csr:columns", ":csr:offsets", ":csr:shape"};
  return {":row_sparse:values", ":row_sparse:rows", ":row_sparse:shape"};
}

Tensor Join(Storage storage, const Tensors& parts) {
  const Tensor& sizes = parts.back();
  if (DTypeOf(sizes) != i64 || ShapeOf(sizes).rank() != 1 || ShapeOf(sizes)[0] > Shape::max_rank) {
    Fail<ShapeError>("its shape is given as ", DTypeOf(sizes), " ", ShapeOf(sizes));
  }
  const Shape shape(sizes.to_vector<int64_t>());
  return storage == Storage::csr ? csr(parts[0], parts[1], parts[2], shape)
                                 : row_sparse(parts[0], parts[1], shape);
}

}  // namespace

NamedTensors SplitIntoParts(const NamedTensors& tensors) {
  NamedTensors entries;
  const auto add = [&](const std::string& name, const Tensor& x) {
    if (!entries.emplace(name, x).second)
      Fail<ValueError>("'", name, "' is also the name of a sparse or quantized tensor's part");
  };
  for (const auto& [name, x] : tensors) {
    if (x.storage() == Storage::dense) {
      add(name, x);
      continue;
    }
    if (x.storage() == Storage::quantized) {
      for (const auto& [suffix, part] : QuantizedEntries(x)) add(name + suffix, part);
      continue;
    }
    Tensors arrays = parts(x);
    arrays.push_back(from_data(kernels::ToDims(ShapeOf(x)), {ShapeOf(x).rank()}, Device::cpu()));
    for (size_t i = 0; const std::string& suffix : PartNames(x.storage()))
      add(name + suffix, arrays[i++]);
  }
  return entries;
}

NamedTensors JoinSparse(NamedTensors entries, const std::string& what) {
  NamedTensors joined;
  for (const Storage storage : {Storage::csr, Storage::row_sparse}) {
    const std::vector<std::string> suffixes = PartNames(storage);
    std::vector<std::string> names;
    for (const auto& [key, x] : entries) {
      if (key.ends_with(suffixes.back()))
        names.emplace_back(absl::StripSuffix(key, suffixes.back()));
    }
    for (const std::string& name : names) {
      Tensors arrays;
      for (const std::string& suffix : suffixes) {
        auto entry = entries.extract(name + suffix);
        if (entry.empty())
          Reject(what, graph::Text("lacks '", name, suffix, "', a part of a sparse tensor"));
        arrays.push_back(std::move(entry.mapped()));
      }
      if (entries.contains(name) || joined.contains(name))
        Reject(what, graph::Text("has two tensors named '", name, "'"));
      try {
        joined[name] = Join(storage, arrays);
      } catch (const ShapeError& error) {
        Reject(what, graph::Text("has a damaged sparse tensor '", name, "': ", error.what()));
      }
    }
  }
  entries.merge(joined);
  return entries;
}

}  // namespace lull::internal::io
