// Saving and loading: the checks of the arguments, and the choice of a format.
#include "lull/io.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "imperative/core/record.h"
#include "imperative/io/formats.h"
#include "imperative/io/quantized_entries.h"
#include "imperative/io/sparse_entries.h"
#include "kernels/memory/hash_map.h"
#include "lull/nn.h"
#include "lull/runtime.h"

namespace lull {

using namespace internal;
using io::Format;

namespace {

io::Contents ReadContents(const std::string& path, bool for_metadata) {
  io::CheckPath(path);
  const auto file = std::make_shared<const io::InputFile>(path);
  const std::string head = io::ReadText(file->From(0), io::kHeadBytes);
  switch (io::FormatOf(head)) {
    case Format::kSafetensors: return io::ReadSafetensors(file);
    case Format::kJson: return io::ReadShards(*file);
    case Format::kZip: return io::ReadZip(file);
    case Format::kOldTorch: return io::ReadOldTorch(file);
    case Format::kGguf:
      return for_metadata ? io::Contents{.metadata = io::ReadGgufMetadata(*file)}
                          : io::Contents{io::ReadGguf(file)};
    default: io::RejectFormat(io::NameFile(path), head, "safetensors, PyTorch's, GGUF or .npz");
  }
}

}  // namespace

void save(const std::string& path, const NamedTensors& tensors, const SaveOptions& options,
          Location location) {
  const Call call("save", location);
  io::CheckPath(path);
  const bool is_npz = absl::EndsWithIgnoreCase(path, ".npz");
  if (!is_npz && !absl::EndsWithIgnoreCase(path, ".safetensors")) {
    io::Reject(io::NameFile(path), "must end in .safetensors or .npz; save_array writes .npy");
  }
  if (options.float_type && !IsFloat(*options.float_type)) {
    Fail<ShapeError>("float_type must be a float, but is ", *options.float_type);
  }
  Tensors values;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.defined()) Fail<ValueError>("the tensor '", name, "' is undefined");
    values.push_back(tensor);
  }
  io::OutputFile file(path);
  eval(values);  // In one flush, since they may share work.
  const NoGrad no_grad;
  const graph::Override forgetful(graph::tracing.memoizes, false);
  const NamedTensors entries = io::SplitIntoParts(tensors);
  HashSet<const Node*> scales;
  for (const auto& [name, x] : entries) {
    if (name.ends_with(io::kScalesSuffix)) scales.insert(NodeOf(x));
  }
  const auto convert = [&](const Tensor& x) {
    const bool changes = options.float_type && IsFloat(DTypeOf(x)) && !scales.contains(NodeOf(x));
    return changes ? Cast(x, *options.float_type) : x;
  };
  (is_npz ? io::WriteNpz : io::WriteSafetensors)(entries, convert, options.metadata, file);
  file.Commit();
}

NamedTensors load(const std::string& path, Location location) {
  const Call call("load", location);
  const std::string what = io::NameFile(path);
  return io::JoinQuantized(io::JoinSparse(ReadContents(path, false).tensors, what), what);
}

Metadata load_metadata(const std::string& path, Location location) {
  const Call call("load_metadata", location);
  return ReadContents(path, true).metadata;
}

void save_array(const std::string& path, Input x) {
  const Call call("save_array", x);
  io::CheckPath(path);
  if (!absl::EndsWithIgnoreCase(path, ".npy")) {
    io::Reject(io::NameFile(path), "must end in .npy; save writes .safetensors and .npz");
  }
  io::OutputFile file(path);
  file.Write(io::NpyHeader(x.tensor()));
  file.Write(io::BytesOf(ReadToHost(x.tensor())));
  file.Commit();
}

Tensor load_array(const std::string& path, Location location) {
  const Call call("load_array", location);
  io::CheckPath(path);
  const std::string what = io::NameFile(path);
  const auto file = std::make_shared<const io::InputFile>(path);
  const bool gzipped = io::FormatOf(io::ReadText(file->From(0), io::kHeadBytes)) == Format::kGzip;
  const auto open = [=] { return gzipped ? file->Inflated() : file->From(0); };
  const std::string head = io::ReadText(open(), io::kHeadBytes);
  const Format format = io::FormatOf(head);
  if (format != Format::kNpy && format != Format::kIdx) io::RejectFormat(what, head, ".npy or IDX");
  const auto read_header = format == Format::kNpy ? io::ReadNpyHeader : io::ReadIdxHeader;

  const io::Source source = open();
  int64_t offset = 0;
  const io::Array array = read_header(what, [&](void* to, int64_t bytes) {
    offset += bytes;
    return source(to, bytes);
  });
  if (!array.refusal.empty()) io::Reject(what, array.refusal);
  if (gzipped) io::RequirePlausible(array, file->size());
  // Inflating twice is the price of never allocating what a header merely claims.
  io::RequireBytes(array, gzipped ? io::CountRest(source, INT64_MAX) : file->size() - offset);
  if (format == Format::kNpy && !gzipped) return io::Lazily(array, file, offset);
  return io::AtOnce(io::Lazily(array, file, [=] {
    const io::Source again = open();
    read_header(what, again);
    return io::ReadElements(array, again);
  }));
}

}  // namespace lull
