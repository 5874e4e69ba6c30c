// What torch.save writes: a pickle of containers, whose tensors are views of storages that lie
// beside it. Nested names are joined with dots.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "imperative/io/json.h"
#include "imperative/io/pickle.h"
#include "imperative/io/zip_archive.h"
#include "imperative/ops/lookup.h"
#include "nlohmann/json.hpp"

namespace lull::internal::io {
namespace {

// Shared containers count each time that they are met.
constexpr int kMaxTorchDepth = 64;
constexpr int64_t kMaxTorchEntries = 1'000'000, kMaxTorchTextBytes = 200'000'000;
// A view's elements over its storage's, unless it only repeats them along an axis.
constexpr int64_t kMaxOverlap = 1024;

struct TorchType {
  std::string_view storage, dtype, safetensors, numpy;
};
constexpr auto kTorchTypes = std::to_array<TorchType>({
    {"FloatStorage", "float32", "F32"},
    {"DoubleStorage", "float64", "F64"},
    {"HalfStorage", "float16", "F16"},
    {"BFloat16Storage", "bfloat16", "BF16"},
    {"LongStorage", "int64", "I64"},
    {"IntStorage", "int32", "I32"},
    {"ShortStorage", "int16", "I16"},
    {"CharStorage", "int8", "I8"},
    {"ByteStorage", "uint8", "U8"},
    {"storage.UntypedStorage", "uint8", "U8"},
    {"BoolStorage", "bool", "BOOL"},
    {"ComplexFloatStorage", "complex64", "C64"},
    {"ComplexDoubleStorage", "complex128", "", "c16"},
    {"", "uint16", "U16"},
    {"", "uint32", "U32"},
    {"", "uint64", "U64"},
    {"", "float8_e4m3fn", "F8_E4M3"},
    {"", "float8_e5m2", "F8_E5M2"},
    {"", "float8_e4m3fnuz", "F8_E4M3FNUZ"},
    {"", "float8_e5m2fnuz", "F8_E5M2FNUZ"},
    {"", "float8_e8m0fnu", "F8_E8M0"},
});

// Null unless it names a storage or a type.
const Element* TorchElement(std::string_view name) {
  if (!absl::ConsumePrefix(&name, "torch.") || name.empty()) return nullptr;
  for (const auto& [storage, dtype, safetensors, numpy] : kTorchTypes) {
    if (name != storage && name != dtype) continue;
    return numpy.empty() ? FindElement(&Element::safetensors, safetensors)
                         : FindElement(&Element::numpy, numpy);
  }
  return nullptr;
}

enum class Maker : uint8_t { kDictionary, kFirstArgument, kTensor, kTypedTensor };
const std::map<std::string, Maker>& Makers() {
  using enum Maker;
  static const auto& makers = *new std::map<std::string, Maker>{
      {"collections.OrderedDict", kDictionary},
      {"collections.Counter", kFirstArgument},
      {"_codecs.encode", kFirstArgument},  // Bytes, in protocol 2.
      {"builtins.set", kFirstArgument},
      {"__builtin__.set", kFirstArgument},
      {"torch.Size", kFirstArgument},
      {"torch.device", kFirstArgument},
      {"torch._utils._rebuild_parameter", kFirstArgument},
      {"torch._utils._rebuild_parameter_with_state", kFirstArgument},
      {"torch._utils._rebuild_tensor", kTensor},
      {"torch._utils._rebuild_tensor_v2", kTensor},
      {"torch._utils._rebuild_tensor_v3", kTypedTensor}};
  return makers;
}

bool IsTorchName(const std::string& name) {
  return Makers().contains(name) || TorchElement(name) != nullptr;
}

// Gives the storage of that key as the array, which must fill it.
using OpenStorage = std::function<Tensor(const std::string& key, const Array& array)>;

const Pickled& ItemOf(const std::string& what, const Pickled& list, size_t place,
                      Pickled::Kind kind) {
  if (place >= list.items.size() || list.items[place]->kind != kind)
    Reject(what, "is damaged: its pickle has no tensor's form");
  return *list.items[place];
}

struct TorchStorage {
  TorchStorage(const std::string& what, const Pickled& persistent) {
    const Pickled& id = ItemOf(what, persistent, 0, Pickled::kList);
    element = TorchElement(ItemOf(what, id, 1, Pickled::kName).text);
    key = ItemOf(what, id, 2, Pickled::kText).text.substr(0, 100);
    const int64_t count = ItemOf(what, id, 4, Pickled::kInteger).integer;
    if (element == nullptr) Reject(what, "is damaged: its storage has no type");
    if (id.items.size() > 5) ItemOf(what, id, 5, Pickled::kNone);  // Before 0.4, a part of another.
    bytes = StoredBytes({what, *element, {count}});
  }

  const Element* element;
  std::string key;
  int64_t bytes;
};

class TorchReader {
 public:
  TorchReader(std::string path, OpenStorage open)
      : path_(std::move(path)), open_(std::move(open)) {}

  Contents Read(const Pickled& root) && {
    Visit(root, "", 0);
    return std::move(contents_);
  }

 private:
  void Visit(const Pickled& object, const std::string& name, int depth) {
    text_bytes_ += std::ssize(name) + std::ssize(object.text);
    if (depth > kMaxTorchDepth || ++entries_ > kMaxTorchEntries ||
        text_bytes_ > kMaxTorchTextBytes) {
      Reject(NameFile(path_), "holds itself, or has over ", kMaxTorchDepth, " levels, ",
             kMaxTorchEntries, " entries or ", kMaxTorchTextBytes, " bytes of text");
    }
    const std::string prefix = name.empty() ? "" : name + ".";
    const auto visit_pairs = [&](std::span<Pickled* const> items) {
      for (size_t i = 0; i + 1 < items.size(); i += 2)
        Visit(*items[i + 1], prefix + TextOf(*items[i]), depth + 1);
    };
    if (object.kind == Pickled::kDictionary) return visit_pairs(object.items);
    if (object.kind == Pickled::kList) {
      for (size_t i = 0; i < object.items.size(); ++i)
        Visit(*object.items[i], prefix + std::to_string(i), depth + 1);
      return;
    }
    if (object.kind != Pickled::kCall) return void(contents_.metadata[name] = TextOf(object));

    const auto maker = Makers().find(object.text);
    if (maker == Makers().end())
      Reject(NameEntry(name, path_), "is damaged: it calls ", object.text);
    const Pickled& arguments = *object.items[0];
    if (maker->second >= Maker::kTensor) {
      const std::string key = name.empty() ? "tensor" : name, what = NameEntry(key, path_);
      if (contents_.tensors.contains(key)) Reject(what, "is there twice");
      contents_.tensors[key] = TensorOf(what, arguments, maker->second == Maker::kTypedTensor);
    } else if (maker->second == Maker::kDictionary) {
      // Python 2 passes a list of pairs.
      if (!arguments.items.empty()) {
        for (const Pickled* pair : arguments.items[0]->items) {
          if (pair->items.size() != 2) Reject(NameEntry(name, path_), "is a damaged dictionary");
          visit_pairs(pair->items);
        }
      }
      visit_pairs(std::span(object.items).subspan(1));
    } else if (!arguments.items.empty()) {
      Visit(*arguments.items[0], name, depth + 1);
    }
  }

  static std::string TextOf(const Pickled& object) {
    switch (object.kind) {
      case Pickled::kBoolean: return object.integer != 0 ? "true" : "false";
      case Pickled::kInteger: return std::to_string(object.integer);
      case Pickled::kFloat:
        if (std::isfinite(object.number)) return nlohmann::json(object.number).dump();
        return std::isnan(object.number) ? "NaN" : object.number > 0 ? "Infinity" : "-Infinity";
      case Pickled::kText:
      case Pickled::kName: return object.text;
      default: return "null";
    }
  }

  static Dims IntegersOf(const std::string& what, const Pickled& list) {
    if (list.items.size() > Shape::max_rank) Reject(what, "has over ", Shape::max_rank, " axes");
    Dims all;
    while (all.size() < list.items.size()) {
      all.push_back(ItemOf(what, list, all.size(), Pickled::kInteger).integer);
      if (all.back() < 0) Reject(what, "is damaged: a size or a stride is negative");
    }
    return all;
  }

  // The storage, its offset, the sizes, the strides, and then what may change the value.
  Tensor TensorOf(const std::string& what, const Pickled& arguments, bool is_typed) {
    const TorchStorage storage(what, ItemOf(what, arguments, 0, Pickled::kPersistent));
    const Element* const element =
        is_typed ? TorchElement(ItemOf(what, arguments, 6, Pickled::kName).text) : storage.element;
    const Shape shape =
        graph::ToShape(IntegersOf(what, ItemOf(what, arguments, 2, Pickled::kList)));
    const Dims strides = IntegersOf(what, ItemOf(what, arguments, 3, Pickled::kList));
    if (element == nullptr || std::ssize(strides) != shape.rank())
      Reject(what, "is damaged: its pickle has no tensor's form");
    Tensor x = ViewOf({what, *element, shape}, storage,
                      ItemOf(what, arguments, 1, Pickled::kInteger).integer, strides);
    if (const size_t flags = is_typed ? 7 : 6; flags < arguments.items.size()) {
      const std::vector<Pickled*>& pairs = arguments.items[flags]->items;
      if (pairs.size() > 4) Reject(what, "is damaged: its pickle has no tensor's form");
      for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
        if (pairs[i]->text != "conj" && pairs[i]->text != "neg")
          Reject(what, "has the unknown flag ", absl::CHexEscape(pairs[i]->text.substr(0, 40)));
        if (pairs[i + 1]->integer != 0) x = pairs[i]->text == "conj" ? conj(x) : -x;
      }
    }
    return x;
  }

  Tensor ViewOf(const Array& array, const TorchStorage& storage, int64_t offset,
                const Dims& strides) {
    const Shape& shape = array.shape;
    const int64_t bytes = StoredBytes(array), stored = storage.bytes / array.element.bytes;
    if (bytes == 0) return zeros(shape, array.element.dtype);
    Dims sizes = kernels::ToDims(shape);  // Without what is only repeated.
    __int128 last = offset;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      last += __int128{shape[axis] - 1} * strides[axis];
      if (strides[axis] == 0) sizes[axis] = 1;
    }
    const Shape own = graph::ToShape(sizes);
    const int64_t count = kernels::Product(own);
    if (offset < 0 || last >= stored || count / kMaxOverlap > stored)
      Reject(array.what, "is damaged: shape ", shape, " does not fit its storage of ", stored);
    const bool is_dense = graph::IsDense(own, {.strides = strides});
    if (is_dense && count == stored)
      return broadcast_to(Whole(storage, {array.what, array.element, own}), shape);
    const Tensor flat = Whole(storage, {array.what, array.element, {stored}});
    if (is_dense) return broadcast_to(Reshape(SliceAxis(flat, 0, offset, count), own), shape);
    Tensor places = full(own, offset, i64);
    for (int axis = 0; axis < shape.rank(); ++axis)
      places += IotaAlong(own, axis, i64) * strides[axis];
    return broadcast_to(TakeChecked(flat, places, 0), shape);
  }

  // Tied weights are read once.
  Tensor Whole(const TorchStorage& storage, const Array& array) {
    Tensor& whole = storages_[{storage.key, array.element.safetensors}];
    if (!whole.defined()) whole = open_(storage.key, array);
    if (whole.size() != kernels::Product(array.shape))
      Reject(array.what, "is damaged: its storage has two sizes");
    return Reshape(whole, array.shape);
  }

  std::string path_;
  OpenStorage open_;
  Contents contents_;
  std::map<std::pair<std::string, std::string_view>, Tensor> storages_;
  int64_t entries_ = 0, text_bytes_ = 0;
};

}  // namespace

Contents ReadTorchArchive(const SharedFile& file, const SharedArchive& archive,
                          const zip_stat_t& pickle) {
  const std::string what = NameFile(file->path());
  const std::string folder(absl::StripSuffix(pickle.name, "data.pkl"));
  std::map<std::string, const zip_stat_t*> entries;
  for (const zip_stat_t& entry : archive->entries) entries[entry.name] = &entry;
  if (entries.contains(folder + "constants.pkl"))
    Reject(what, "is a TorchScript program; save its state_dict(), or export it to ONNX");
  const auto open = [&](const zip_stat_t& entry) {
    RequireWithin(entry, what, file->size());
    return OpenEntry(archive->zip.get(), entry.index, what);
  };
  const auto order = entries.find(folder + "byteorder");
  const bool big_endian = order != entries.end() && ReadText(open(*order->second), 8) == "big";
  const Source source = open(pickle);
  Unpickler unpickler(what, source, static_cast<int64_t>(pickle.size), IsTorchName);
  const Pickled& root = unpickler.Next();
  if (!ReadText(source, 1).empty()) Reject(what, "is damaged: its pickle goes on after its end");

  const auto open_storage = [&](const std::string& key, Array array) {
    const auto found = entries.find(folder + "data/" + key);
    if (found == entries.end()) Reject(array.what, "is damaged: its storage is missing");
    const zip_stat_t entry = *found->second;
    RequireWithin(entry, array.what, file->size());
    RequireBytes(array, static_cast<int64_t>(entry.size));
    array.big_endian = big_endian;
    return Lazily(array, file,
                  [=] { return ReadEntry(*archive, entry, array, /*has_header=*/false); });
  };
  return TorchReader(file->path(), open_storage).Read(root);
}

// Five pickles, of which the fourth is the object and the last lists the keys. Then each storage
// follows its count of elements.
Contents ReadOldTorch(const SharedFile& file) {
  const std::string what = NameFile(file->path());
  Unpickler unpickler(what, file->From(0), file->size(), IsTorchName);
  for (int i = 0; i < 3; ++i) unpickler.Next();
  const Pickled &root = unpickler.Next(), &keys = unpickler.Next();
  struct Place {
    int64_t bytes, offset = -1;
  };
  std::map<std::string, Place> places;
  for (const Pickled& object : unpickler.objects()) {
    if (object.kind != Pickled::kPersistent) continue;
    const TorchStorage storage(what, object);
    places.try_emplace(storage.key, storage.bytes);
  }
  int64_t offset = unpickler.offset();
  for (const Pickled* key : keys.items) {
    const auto found = places.find(key->text);
    if (found == places.end()) Reject(what, "is damaged: it lists a storage that no tensor has");
    found->second.offset = offset += sizeof(int64_t);
    if (found->second.bytes > file->size() - offset) Reject(what, "is cut off");
    offset += found->second.bytes;
  }
  if (offset != file->size()) Reject(what, "is damaged: it goes on after its last storage");
  const auto open_storage = [&](const std::string& key, const Array& array) {
    const Place& place = places.at(key);
    if (place.offset < 0) Reject(array.what, "is damaged: its storage is missing");
    RequireBytes(array, place.bytes);
    return Lazily(array, file, place.offset);
  };
  return TorchReader(file->path(), open_storage).Read(root);
}

}  // namespace lull::internal::io
