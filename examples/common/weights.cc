#include "examples/common/weights.h"

#include "examples/common/files.h"

namespace examples {

lull::NamedTensors open_weights(const std::filesystem::path& folder) {
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (exists(folder / name)) return lull::load(folder / name);
  }
  throw_file_error("there is no model.safetensors in ", folder);
}

void restore_weights(const lull::Parameters& parameters, const lull::NamedTensors& weights,
                     const std::filesystem::path& folder) try {
  parameters.restore(weights);
} catch (const lull::Error& error) {
  throw_file_error("cannot use the weights in ", folder, " with its config.json: ", error.what());
}

}  // namespace examples
