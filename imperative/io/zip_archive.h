// Reading a zip archive's entries, for .npz and for PyTorch's files.
#pragma once

#include <zip.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "imperative/io/formats.h"

namespace lull::internal::io {

struct Archive {
  std::mutex mutex;  // libzip reads one entry at a time.
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip = {nullptr, zip_discard};
  std::vector<zip_stat_t> entries;  // Without its folders.
};
using SharedArchive = std::shared_ptr<Archive>;

// The checksum is compared when the end is reached.
Source OpenEntry(zip_t* zip, uint64_t index, const std::string& what);
// Throws if the entry claims more than the file has.
void RequireWithin(const zip_stat_t& entry, const std::string& what, int64_t file_size);
// The array that fills the entry, after a .npy header if it has one.
kernels::Buffer ReadEntry(Archive& archive, const zip_stat_t& entry, const Array& array,
                          bool has_header);

Contents ReadNpz(const SharedFile& file, const SharedArchive& archive);
// The pickle is the entry "FOLDER/data.pkl".
Contents ReadTorchArchive(const SharedFile& file, const SharedArchive& archive,
                          const zip_stat_t& pickle);

}  // namespace lull::internal::io
