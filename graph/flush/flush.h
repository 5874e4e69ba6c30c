// Computing pending nodes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "graph/flush/in_flight_flushes.h"
#include "graph/flush/request.h"
#include "graph/nodes/node.h"

namespace lull::graph {

// Throws MemoryError, DeviceError or Cancelled, after which the nodes are still pending. Returns
// null unless it is left in flight.
std::shared_ptr<InFlightFlush> Flush(FlushRequest request);

// Runs all the collectives that are pending.
void FlushCollectives();

// Throws the error of its failure if a read of this evaluated node should.
void ThrowIfFailed(const Node* node);

// These take a node that has a value, and wait if a GPU has yet to compute that.
kernels::Buffer OnHost(const Node* node);
void Await(const Node* node);

}  // namespace lull::graph
