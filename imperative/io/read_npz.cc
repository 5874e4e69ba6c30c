// .npz: a zip archive of .npy files. lull keeps metadata in its comment, as JSON.
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "imperative/core/names.h"
#include "imperative/io/json.h"
#include "imperative/io/zip_archive.h"

namespace lull::internal::io {
namespace {

Array ReadEntryHeader(zip_t* zip, const zip_stat_t& entry, const std::string& what,
                      int64_t file_size) {
  RequireWithin(entry, what, file_size);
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

}  // namespace

Contents ReadNpz(const SharedFile& file, const SharedArchive& archive) {
  zip_t* zip = archive->zip.get();
  Contents contents;
  std::vector<std::string> others;
  for (const zip_stat_t& entry : archive->entries) {
    std::string name = entry.name;
    if (!HoldsArray(zip, entry, file->path())) {
      others.push_back(name);
      continue;
    }
    if (absl::EndsWithIgnoreCase(name, ".npy")) name.resize(name.size() - 4);
    const Array array = ReadEntryHeader(zip, entry, NameEntry(name, file->path()), file->size());
    if (contents.tensors.contains(name)) Reject(array.what, "is there twice");
    contents.tensors[name] =
        Lazily(array, file, [=] { return ReadEntry(*archive, entry, array, /*has_header=*/true); });
  }
  if (contents.tensors.empty() && !others.empty())
    Reject(NameFile(file->path()), "is a zip archive with no .npy array in it, only ",
           Listed(others));
  int size = 0;
  if (const char* comment = zip_get_archive_comment(zip, &size, ZIP_FL_ENC_RAW)) {
    contents.metadata = ParseMetadata(std::string(comment, size));
  }
  return contents;
}

}  // namespace lull::internal::io
