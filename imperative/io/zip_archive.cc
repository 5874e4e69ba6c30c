#include "imperative/io/zip_archive.h"

#include <unistd.h>

#include <cstdio>
#include <string_view>
#include <utility>

namespace lull::internal::io {
namespace {

// Weights hardly shrink. An entry that claims to grow more than this is inflated once to count it,
// before anything is allocated for it.
constexpr uint64_t kMaxRatioOnTrust = 4;

SharedArchive OpenArchive(const InputFile& file) {
  auto archive = std::make_shared<Archive>();
  const int descriptor = file.Duplicate();
  FILE* stream = fdopen(descriptor, "rb");
  zip_source_t* source =
      stream != nullptr ? zip_source_filep_create(stream, 0, ZIP_LENGTH_TO_END, nullptr) : nullptr;
  if (source == nullptr) {
    stream != nullptr ? std::fclose(stream) : close(descriptor);
    graph::Fail<MemoryError>("the system is out of memory");
  }
  zip_error_t error;
  zip_error_init(&error);
  archive->zip.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  const std::string problem = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive->zip == nullptr) {
    zip_source_free(source);
    Reject(NameFile(file.path()), "is a zip archive that is cut off or damaged: ", problem);
  }
  zip_t* const zip = archive->zip.get();
  for (int64_t index = 0; index < zip_get_num_entries(zip, 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(zip, index, 0, &entry) != 0)
      Reject(NameFile(file.path()), "is damaged: ", zip_strerror(zip));
    if (!std::string_view(entry.name).ends_with('/')) archive->entries.push_back(entry);
  }
  return archive;
}

}  // namespace

Source OpenEntry(zip_t* zip, uint64_t index, const std::string& what) {
  zip_file_t* opened = zip_fopen_index(zip, index, 0);
  if (opened == nullptr) Reject(what, "cannot be read: ", zip_strerror(zip));
  return [entry = std::shared_ptr<zip_file_t>(opened, zip_fclose), what](void* to, int64_t bytes) {
    int64_t done = 0;
    while (done < bytes) {
      const int64_t got = zip_fread(entry.get(), static_cast<char*>(to) + done, bytes - done);
      if (got < 0) Reject(what, "is damaged: ", zip_file_strerror(entry.get()));
      if (got == 0) break;
      done += got;
    }
    return done;
  };
}

void RequireWithin(const zip_stat_t& entry, const std::string& what, int64_t file_size) {
  if (std::cmp_greater(entry.comp_size, file_size) || entry.size > INT64_MAX)
    Reject(what, "is cut off or damaged: it claims more bytes than the file has");
}

kernels::Buffer ReadEntry(Archive& archive, const zip_stat_t& entry, const Array& array,
                          bool has_header) {
  const std::lock_guard lock(archive.mutex);
  const auto open_elements = [&] {
    Source source = OpenEntry(archive.zip.get(), entry.index, array.what);
    if (has_header) ReadNpyHeader(array.what, source);
    return source;
  };
  if (entry.size / kMaxRatioOnTrust > entry.comp_size) {
    RequirePlausible(array, static_cast<int64_t>(entry.comp_size));
    RequireBytes(array, CountRest(open_elements(), StoredBytes(array)));
  }
  const Source source = open_elements();
  kernels::Buffer buffer = ReadElements(array, source);
  if (!ReadText(source, 1).empty()) Reject(array.what, "is longer than the archive says");
  return buffer;
}

Contents ReadZip(const SharedFile& file) {
  const SharedArchive archive = OpenArchive(*file);
  for (const zip_stat_t& entry : archive->entries) {
    if (std::string_view(entry.name).ends_with("/data.pkl"))
      return ReadTorchArchive(file, archive, entry);
  }
  return ReadNpz(file, archive);
}

}  // namespace lull::internal::io
