// A TensorProto, with its elements in any of its fields or in a file beside the model.
#include <algorithm>
#include <cstring>
#include <fstream>
#include <new>
#include <utility>

#include "absl/strings/numbers.h"
#include "onnx/format/proto.h"
#include "onnx/format/schema.h"

namespace lull::onnx::detail {
namespace {

namespace fs = std::filesystem;

class Bytes {
 public:
  // Where the new ones go.
  char* Grow(int64_t more) {
    if (size_ + more > capacity_ || data_ == nullptr) {
      capacity_ = std::max(size_ + more, 2 * capacity_);
      static constexpr std::align_val_t kLine{64};
      std::shared_ptr<char> room(static_cast<char*>(operator new(capacity_, kLine)),
                                 [](char* old) { operator delete(old, kLine); });
      std::copy_n(data_.get(), size_, room.get());
      data_ = std::move(room);
    }
    return data_.get() + std::exchange(size_, size_ + more);
  }
  int64_t size() const { return size_; }

  Tensor Lend(const Shape& shape, DType dtype) {
    if (size_ == 0) return zeros(shape, dtype);
    if (dtype == boolean)
      std::transform(data_.get(), data_.get() + size_, data_.get(), [](char x) { return x != 0; });
    return borrow(data_.get(), shape, dtype, [keep = data_] {});
  }

 private:
  std::shared_ptr<char> data_;
  int64_t size_ = 0, capacity_ = 0;
};

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// In Hugging Face's cache, the model and its data are both links into one other folder.
fs::path ExternalPath(const fs::path& model, const std::string& location) {
  const fs::path name = location, folder = fs::absolute(model).parent_path();
  const auto refuse = [&] {
    Fail<FileError>("its external data, ", Quoted(location), ", is outside its folder");
  };
  if (!name.is_relative() || std::ranges::count(name, fs::path("..")) > 0 ||
      location.find('\0') != std::string::npos)
    refuse();
  std::error_code error;
  fs::path real = fs::canonical(folder / name, error);
  if (error || !fs::is_regular_file(real, error))
    Fail<FileError>("its external data, ", Quoted(location), ", is missing from its folder");
  if (!IsWithin(real, fs::canonical(folder, error)) &&
      real.parent_path() != fs::canonical(model, error).parent_path())
    refuse();
  return real;
}

void ReadExternal(ExternalFiles& files, std::map<std::string, std::string>& entries, int64_t needed,
                  Bytes& bytes) {
  const auto number = [&](const char* key, int64_t value) {
    if (entries.contains(key) && (!absl::SimpleAtoi(entries[key], &value) || value < 0))
      Fail<FileError>("it is damaged: the ", key, " of external data is ", Quoted(entries[key]));
    return value;
  };
  const int64_t offset = number("offset", 0), length = number("length", needed);
  const fs::path path = ExternalPath(files.model, entries["location"]);
  std::ifstream in(path, std::ios::binary | std::ios::ate);
  const int64_t size = in.tellg();
  // Tied weights may share their bytes, but each gets a copy.
  constexpr int64_t kMaxCopies = 8;
  if (length <= size && (files.bytes_read[path] += length) / kMaxCopies > size)
    Fail<FileError>("it reads ", Quoted(entries["location"]), " over ", kMaxCopies, " times");
  if (length > size || offset > size - length || !in.seekg(offset) ||
      !in.read(bytes.Grow(std::min(length, needed + 1)), std::min(length, needed + 1)))
    Fail<FileError>("its external data, ", Quoted(entries["location"]), ", is cut off");
}

}  // namespace

Initializer ReadTensor(Fields fields, ExternalFiles& files, Problems& problems) {
  namespace own = field::tensor;
  Initializer tensor;
  Ints dims, integers;
  int64_t type = 0;
  Bytes bytes;
  std::map<std::string, std::string> external;
  while (const int number = fields.Next()) {
    if (number == own::kDims) fields.AppendTo(dims);
    if (number == own::kType) type = fields.Integer();
    if (number == own::kName) tensor.name = fields.String();
    if (number == own::kInt32s || number == own::kInt64s) fields.AppendTo(integers);
    if (number == own::kRaw || number == own::kFloats || number == own::kDoubles)
      fields.ReadBytes(bytes.Grow(fields.size()));
    if (number != own::kExternal) continue;
    std::string key, value;
    Fields entry = fields.Message();
    while (const int part = entry.Next())
      (part == field::entry::kKey ? key : value) = entry.String();
    external[key] = value;
  }
  const std::optional<DType> dtype = DTypeOf(type);
  if (!dtype) {
    problems.insert("the type " + NameOfType(type));
    return tensor;
  }
  if (std::ssize(dims) > Shape::max_rank)
    Fail<FileError>(Quoted(tensor.name), " has over ", Shape::max_rank, " axes");
  const int each = BytesOf(*dtype);
  const int64_t needed = CountOf(dims) * each;
  // Narrow types lie in the low bytes of an integer each.
  for (const int64_t integer : integers) std::memcpy(bytes.Grow(each), &integer, std::min(each, 8));
  if (external.contains("location")) ReadExternal(files, external, needed, bytes);
  if (bytes.size() != needed || (each > 8 && !integers.empty())) {
    Fail<FileError>("it is damaged: ", Quoted(tensor.name), " needs ", needed, " bytes for shape ",
                    Shape(dims), ", but has ", bytes.size());
  }
  tensor.value = bytes.Lend(dims, *dtype);
  return tensor;
}

}  // namespace lull::onnx::detail
