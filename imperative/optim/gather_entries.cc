#include "imperative/optim/gather_entries.h"

#include <sstream>

#include "imperative/io/arrays.h"
#include "imperative/optim/across_ranks.h"
#include "lull/distributed.h"
#include "lull/nn.h"

namespace lull::distributed {

using namespace internal;

namespace {

// For each tensor: a line of numbers, its name, and its elements.
std::string Pack(const NamedTensors& tensors) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  for (const auto& [name, x] : tensors) {
    out << name.size() << ' ' << static_cast<int>(DTypeOf(x)) << ' ' << ShapeOf(x).rank();
    for (const int64_t size : ShapeOf(x)) out << ' ' << size;
    out << '\n' << name << io::BytesOf(ReadToHost(x));
  }
  return std::move(out).str();
}

NamedTensors Unpack(std::string bytes) {
  std::istringstream in(std::move(bytes));
  in.imbue(std::locale::classic());
  NamedTensors tensors;
  for (int name_size = 0, dtype = 0, axes = 0; in >> name_size >> dtype >> axes;) {
    std::vector<int64_t> sizes(axes);
    for (int64_t& size : sizes) in >> size;
    const Type type{sizes, static_cast<DType>(dtype)};
    std::string name(name_size, '\0');
    kernels::Buffer elements = graph::Allocate(type);
    in.ignore()
        .read(name.data(), name_size)
        .read(reinterpret_cast<char*>(elements.data()), type.bytes());
    tensors[name] = Wrap(graph::RecordStored(type, std::move(elements)));
  }
  return tensors;
}

}  // namespace

std::vector<NamedTensors> GatherEntries(const NamedTensors& own) {
  const std::string packed = Pack(own);
  const std::vector<int64_t> sizes = ReadAlone<int64_t>(all_gather(tensor(packed.size(), i64)));
  std::vector<NamedTensors> all(rank() == 0 ? sizes.size() : 0);
  for (int root = 0; root < world_size(); ++root) {
    if (sizes[root] == 0) continue;
    const std::span bytes(reinterpret_cast<const uint8_t*>(packed.data()), packed.size());
    const Tensor sent = root == rank() ? from_data(bytes, {sizes[root]}) : zeros({sizes[root]}, u8);
    const kernels::Buffer received = ReadToHost(broadcast(sent, root));
    if (rank() == 0) all[root] = Unpack(std::string(io::BytesOf(received)));
  }
  return all;
}

}  // namespace lull::distributed
