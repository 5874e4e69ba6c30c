// Files. One that is missing, cut off, damaged or of another format is a FileError.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lull/nn.h"
#include "lull/optim.h"
#include "lull/tensor.h"

namespace lull {

namespace internal {
// For lull's other libraries. `caller` is the function that a FileError names.
std::string read_file(const char* caller, const std::string& path, int64_t max_bytes,
                      Location location = {});
struct NewFile {
  std::string path;
  std::vector<std::string_view> pieces;
};
// As save writes. All are on the disk before any takes its path's place.
void write_files(const char* caller, const std::vector<NewFile>& files, Location location = {});
}  // namespace internal

using Metadata = std::map<std::string, std::string>;

struct SaveOptions {
  std::optional<DType> float_type;  // To which floats are converted.
  Metadata metadata;
};

// Computes the tensors, and writes .safetensors or .npz, as the extension says. The new file is on
// the disk before it takes the old one's place, so whatever happens, one of them is whole.
void save(const std::string& path, const NamedTensors& tensors, const SaveOptions& options = {},
          Location = Location::current());
// Opens safetensors, what torch.save writes, Hugging Face's index of such shards, GGUF or .npz.
// Each tensor is read when it is first needed, and that throws if the file has changed in place;
// replacing or removing it is harmless. 16-bit integers become i32, unsigned ones of 32 or 64 bits
// i64, and 8-bit floats f32. An entry of a type that lull lacks throws when it is used.
NamedTensors load(const std::string& path, Location = Location::current());
// GGUF's numbers, flags and arrays are given as JSON. So are those beside torch.save's tensors.
Metadata load_metadata(const std::string& path, Location = Location::current());

// Writes .npy, as save does.
void save_array(const std::string& path, Input x);
// Opens .npy as load does. IDX, and either of them gzipped, are read at the call.
Tensor load_array(const std::string& path, Location = Location::current());

struct Table {
  // The column of numbers with that name. Throws ValueError if there is none.
  Tensor at(const std::string& name, Location = Location::current()) const;

  std::vector<std::string> names;  // Of the columns of numbers.
  Tensor values;                   // [rows, names] of f64. An empty cell is NaN.
  std::map<std::string, std::vector<std::string>> text;  // The other columns.
};
// What is not given is read off the file, and a file that leaves it in doubt is a FileError.
struct TableOptions {
  std::optional<char> delimiter;     // Otherwise a comma, a semicolon, a tab or a bar.
  std::optional<char> decimal;       // '.' or ','
  std::optional<bool> header;        // Without one, the columns are named "0", "1" and so on.
  std::vector<std::string> text;     // Columns that stay text, whatever they hold.
  int64_t skip = 0;                  // So many lines at the start are not part of the table.
  bool quotes = true;                // Off, a quote is a character like any other.
  std::vector<std::string> numbers;  // Columns that are numbers, even if written as 01 or 007.
  std::vector<std::string> missing;  // More cells that stand for NaN, such as "?" or "-999".
};
// Reads CSV or TSV in UTF-8, gzipped or not. It skips a title above the header, and empty rows.
Table load_table(const std::string& path, const TableOptions& options = {},
                 Location = Location::current());
// Writes .csv or .tsv, as save does. Text that a spreadsheet would take for a formula or a number
// gets a ' before it, which load_table removes.
void save_table(const std::string& path, const Table& table, Location = Location::current());

// All that a run needs to resume bit for bit: "version", "parameters.*", "optimizer.*" with any of
// its variables that the parameters lack, and "random" for the generator in use. Add your own
// entries, such as the step, under other names.
NamedTensors training_state(const Parameters& parameters, const optim::Optimizer& optimizer);
// The same with the optimizer's variables alone, where the rest of the model is frozen.
NamedTensors training_state(const optim::Optimizer& optimizer);

// Restores all three, or none.
void restore_training_state(const NamedTensors& state, const Parameters& parameters,
                            optim::Optimizer& optimizer, optim::RestoreOptions options = {},
                            Location = Location::current());
void restore_training_state(const NamedTensors& state, optim::Optimizer& optimizer,
                            optim::RestoreOptions options = {}, Location = Location::current());

}  // namespace lull
