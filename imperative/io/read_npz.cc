// .npz: a zip archive of .npy files. lull keeps metadata in its comment, as JSON.
#include <unistd.h>
#include <zip.h>

#include <cstdio>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/strings/match.h"
#include "imperative/core/names.h"
#include "imperative/io/formats.h"
#include "imperative/io/json.h"
#include "lull/nn.h"
#include "lull/runtime.h"

namespace lull::internal::io {
namespace {

// Weights hardly shrink. An entry that claims to grow more than this is inflated once to count it,
// before anything is allocated for it.
constexpr uint64_t kMaxRatioOnTrust = 4;

struct Archive {
  std::mutex mutex;  // libzip reads one entry at a time.
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip = {nullptr, zip_discard};
};

std::shared_ptr<Archive> OpenArchive(const InputFile& file) {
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
  return archive;
}

// The checksum is compared when the end is reached.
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

kernels::Buffer ReadEntry(Archive& archive, const zip_stat_t& entry, const Array& array) {
  const std::lock_guard lock(archive.mutex);
  const auto open_elements = [&] {
    Source source = OpenEntry(archive.zip.get(), entry.index, array.what);
    ReadNpyHeader(array.what, source);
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

Array ReadEntryHeader(zip_t* zip, const zip_stat_t& entry, const std::string& what,
                      int64_t file_size) {
  if (std::cmp_greater(entry.comp_size, file_size) || entry.size > INT64_MAX) {
    Reject(what, "is cut off or damaged: it claims more bytes than the file has");
  }
  const Source source = OpenEntry(zip, entry.index, what);
  auto left = static_cast<int64_t>(entry.size);
  Array array = ReadNpyHeader(what, [&](void* to, int64_t bytes) {
    const int64_t got = source(to, bytes);
    left -= got;
    return got;
  });
  if (array.refusal.empty()) RequireBytes(array, left);
  return array;
}

bool HoldsArray(zip_t* zip, const zip_stat_t& entry, const std::string& path) {
  const std::string_view name = entry.name;
  // macOS adds a twin of each file, for its attributes.
  if (name.starts_with("__MACOSX/")) return false;
  if (absl::EndsWithIgnoreCase(name, ".npy") && !name.substr(name.rfind('/') + 1).starts_with("._"))
    return true;
  return FormatOf(ReadText(OpenEntry(zip, entry.index, NameEntry(entry.name, path)), 8)) ==
         Format::kNpy;
}

[[noreturn]] void RejectWithoutArrays(const std::string& path,
                                      std::span<const std::string> members) {
  for (const std::string& name : members) {
    if (!name.ends_with(".pkl")) continue;
    Reject(NameEntry(name, path),
           "is a pickle, as torch.save writes, which could run any code; save it as safetensors "
           "instead");
  }
  Reject(NameFile(path), "is a zip archive with no .npy array in it, only ", Listed(members));
}

}  // namespace

Contents ReadNpz(const SharedFile& file) {
  const std::shared_ptr<Archive> archive = OpenArchive(*file);
  zip_t* zip = archive->zip.get();
  Contents contents;
  std::vector<std::string> others;
  for (int64_t index = 0; index < zip_get_num_entries(zip, 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(zip, index, 0, &entry) != 0) {
      Reject(NameFile(file->path()), "is damaged: ", zip_strerror(zip));
    }
    std::string name = entry.name;
    if (name.ends_with('/')) continue;  // A folder.
    if (!HoldsArray(zip, entry, file->path())) {
      others.push_back(name);
      continue;
    }
    if (absl::EndsWithIgnoreCase(name, ".npy")) name.resize(name.size() - 4);
    const Array array = ReadEntryHeader(zip, entry, NameEntry(name, file->path()), file->size());
    if (contents.tensors.contains(name)) Reject(array.what, "is there twice");
    contents.tensors[name] = Lazily(array, file, [=] { return ReadEntry(*archive, entry, array); });
  }
  if (contents.tensors.empty() && !others.empty()) RejectWithoutArrays(file->path(), others);
  int size = 0;
  if (const char* comment = zip_get_archive_comment(zip, &size, ZIP_FL_ENC_RAW)) {
    contents.metadata = ParseMetadata(std::string(comment, size));
  }
  return contents;
}

}  // namespace lull::internal::io
