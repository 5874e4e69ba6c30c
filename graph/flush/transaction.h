// Writes to several variables that take effect together, or not at all.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "graph/nodes/node.h"
#include "graph/nodes/variable.h"

namespace lull::graph {

// Other threads may take its versions, but wait for its end before they compute one. Transactions
// are recorded one at a time, so only a later one ever waits for an earlier one.
class Transaction {
 public:
  Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  // Unless they are kept, each write that is still pending becomes equal to the version before it.
  ~Transaction();

  void Write(VariableState& variable, const std::function<Handle(Node* current)>& next);
  // Ends the recording, and gives the writes, for a flush.
  std::span<Node* const> Seal();
  // While it is held, the variables show all of any transaction's writes, or none.
  static std::unique_lock<std::mutex> Exclude();
  void Keep() { is_kept_ = true; }

 private:
  std::unique_lock<std::mutex> recording_;
  std::vector<std::pair<VariableState*, Handle>> writes_;
  std::vector<Node*> nodes_;
  bool is_kept_ = false;
};

}  // namespace lull::graph
