// A training_state with one more entry, "random_of_ranks": a row for each rank's generator.
#include <algorithm>
#include <exception>
#include <functional>
#include <vector>

#include "imperative/record.h"
#include "lull/lull.h"

namespace lull::distributed {

using namespace internal;

namespace {

// Runs the body, and throws on every rank if it has thrown on any.
void Together(const std::string& what, const std::function<void()>& body) {
  std::exception_ptr error;
  try {
    body();
  } catch (const Error&) {
    error = std::current_exception();
  }
  const std::vector<bool> failed = all_gather(tensor(error != nullptr)).to_vector<bool>();
  if (error) std::rethrow_exception(error);
  if (const auto first = std::ranges::find(failed, true); first != failed.end())
    Fail<FileError>("rank ", first - failed.begin(), " could not ", what);
}

}  // namespace

void save_checkpoint(const std::string& path, const Parameters& parameters,
                     const optim::Optimizer& optimizer, const NamedTensors& extra,
                     Location location) {
  const Call call("save_checkpoint", location, Options(Device::cpu()));
  NamedTensors state = training_state(parameters, optimizer);
  state["random_of_ranks"] = all_gather(expand_dims(random::state(), 0));
  for (const auto& [name, value] : extra) {
    if (!state.emplace(name, value).second)
      Fail<ValueError>("the checkpoint has an entry '", name, "' of its own");
  }
  barrier();  // So that no collective is left for the save to wait on.
  Together("save '" + path + "'", [&] {
    if (rank() == 0) save(path, state);
  });
}

NamedTensors load_checkpoint(const std::string& path, const Parameters& parameters,
                             optim::Optimizer& optimizer, Location location) {
  const Call call("load_checkpoint", location, Options(Device::cpu()));
  NamedTensors file;
  Together("open '" + path + "'", [&] { file = load(path); });
  NamedTensors state = file;
  const auto saved = file.find("random_of_ranks");
  const bool has_own = saved != file.end() && ShapeOf(saved->second).rank() == 2 &&
                       rank() < ShapeOf(saved->second)[0];
  if (has_own) state["random"] = saved->second[rank()];
  Together("restore '" + path + "'", [&] { restore_training_state(state, parameters, optimizer); });
  if (!has_own && rank() > 0) {
    // The count of draws tells it from a rank that had this number before the job shrank.
    const std::vector<int64_t> first = random::state().to_vector<int64_t>();
    seed(static_cast<uint64_t>(first[0]) + static_cast<uint64_t>(first[1]));
  }
  return file;
}

}  // namespace lull::distributed
