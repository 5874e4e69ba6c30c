#include "tests/cuda/simulator/streams.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "tests/cuda/simulator/work.h"

namespace lull::simulator {
namespace {

using Clock = std::chrono::steady_clock;
using Nodes = std::set<size_t>;

struct Node {
  const char* what;
  std::function<void()> run;
  Nodes after;
};

struct Capture {
  const ThreadState* thread;
  std::vector<CUstream> streams;  // The first began it. Empty once it has ended.
  std::vector<Node> nodes;
};

// Where a stream is, or where it was when an event was recorded.
struct Position {
  Frontier work;
  std::shared_ptr<Capture> capture;
  Nodes nodes;  // Of the capture.
};

}  // namespace
}  // namespace lull::simulator

struct CUstream_st : lull::simulator::Handle {
  lull::simulator::Position position;
  bool used = false;
};
struct CUevent_st : lull::simulator::Handle {
  bool timed;
  lull::simulator::Position position;
  std::shared_ptr<lull::simulator::Clock::time_point> time;
};
struct CUgraph_st : lull::simulator::Handle {
  std::shared_ptr<const std::vector<lull::simulator::Node>> nodes;
};
struct CUgraphExec_st : CUgraph_st {
  lull::simulator::Frontier last_launch;
};

namespace lull::simulator {
namespace {

std::vector<CUstream>& all_streams = *new std::vector<CUstream>;

void Defer(const Call& call, Frontier& frontier, const char* what, std::function<void()> run) {
  ++GetState().counters.unfinished;
  Append(frontier, call.context(), what, std::move(run));
}

// Whether every node leads to one of the last.
bool AllLeadTo(const std::vector<Node>& nodes, Nodes last) {
  for (size_t i = nodes.size(); i-- > 0;) {
    if (!last.contains(i)) return false;
    last.insert(nodes[i].after.begin(), nodes[i].after.end());
  }
  return true;
}

void RequireHostMayAsk(const Call& call, CUevent event) {
  call.RequireNoCapture();
  call.RequireOwn(event, "event");
  call.Require(event->position.capture == nullptr, "the event was last recorded in a capture");
}

}  // namespace

CUresult Enqueue(const Call& call, CUstream stream, int64_t Counters::*counter, const char* what,
                 std::function<void()> run) {
  call.RequireOwn(stream, "stream");
  if (call.status() != CUDA_SUCCESS) return call.status();
  Counters& counters = GetState().counters;
  if (counter != &Counters::copies && !std::exchange(stream->used, true)) ++counters.streams_used;
  if (counter != &Counters::copies && GetState().settings.computes == 0) run = [] {};
  auto& [work, capture, nodes] = stream->position;
  if (capture == nullptr) {
    ++(counters.*counter);
    Defer(call, work, what, std::move(run));
  } else {
    call.Require(capture->thread == &ThisThread(), "another thread is capturing the stream");
    capture->nodes.push_back({what, std::move(run), std::move(nodes)});
    nodes = {capture->nodes.size() - 1};
  }
  return CUDA_SUCCESS;
}

CUresult Drain(const Call& call) {
  call.RequireNoCapture();
  Frontier all;
  for (CUstream stream : all_streams) {
    if (stream->context == call.context()) Merge(all, stream->position.work);
  }
  ++GetState().counters.waits;
  Run(all);
  return call.status();
}

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  const Call call(__func__);
  call.Require(flags == CU_STREAM_NON_BLOCKING, "the stream would wait for the legacy stream");
  *stream = all_streams.emplace_back(new CUstream_st{{call.context()}});
  return call.status();
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  const Call call(__func__);
  call.RequireOwn(stream, "stream");
  call.RequireLive(event, "event");
  call.Require(flags == 0, "flags are not simulated");
  Position& own = stream->position;
  const Position& other = event->position;
  if (other.capture == nullptr) {
    call.Require(own.capture == nullptr, "a capturing stream waits for an event from outside");
    Merge(own.work, other.work);
    return call.status();
  }
  call.Require(!other.capture->streams.empty(), "the event's capture has ended");
  if (own.capture == nullptr) (own.capture = other.capture)->streams.push_back(stream);
  call.Require(own.capture == other.capture, "that would merge two captures");
  own.nodes.insert(other.nodes.begin(), other.nodes.end());
  return call.status();
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  const Call call(__func__);
  call.RequireOwn(stream, "stream");
  call.Require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "the capture is not thread-local");
  call.Require(stream->position.capture == nullptr, "the stream is capturing already");
  if (call.status() != CUDA_SUCCESS) return call.status();
  stream->position.capture = std::make_shared<Capture>(&ThisThread(), std::vector{stream});
  ++ThisThread().captures;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const Call call(__func__);
  call.RequireOwn(stream, "stream");
  const std::shared_ptr<Capture> capture = stream->position.capture;
  call.Require(capture != nullptr && capture->streams[0] == stream, "no capture began there");
  call.Require(capture->thread == &ThisThread(), "another thread began the capture");
  call.Require(call.status() != CUDA_SUCCESS || AllLeadTo(capture->nodes, stream->position.nodes),
               "a stream is not joined");
  for (CUstream member : std::exchange(capture->streams, {})) {
    member->position.capture = nullptr;
    member->position.nodes.clear();
  }
  --ThisThread().captures;
  if (call.status() != CUDA_SUCCESS) return call.status();
  *graph = new CUgraph_st{{call.context()},
                          std::make_shared<std::vector<Node>>(std::move(capture->nodes))};
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                     unsigned long long flags) {
  const Call call(__func__);
  call.RequireOwn(graph, "graph");
  call.RequireNoCapture();
  call.Require(flags == 0, "flags are not simulated");
  *executable = new CUgraphExec_st{*graph};
  return call.status();
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  const Call call(__func__);
  call.RequireOwn(graph, "graph");
  call.RequireOwn(stream, "stream");
  call.Require(stream->position.capture == nullptr, "the stream is capturing");
  if (call.status() != CUDA_SUCCESS) return call.status();
  Frontier& frontier = stream->position.work;
  Merge(frontier, graph->last_launch);
  std::vector<Frontier> ends;
  for (const Node& node : *graph->nodes) {
    Frontier before = node.after.empty() ? frontier : Frontier();
    for (const size_t earlier : node.after) Merge(before, ends[earlier]);
    Defer(call, before, node.what, node.run);
    ends.push_back(std::move(before));
  }
  for (const Node& node : *graph->nodes) {
    for (const size_t earlier : node.after) ends[earlier].clear();
  }
  for (const Frontier& end : ends) Merge(frontier, end);
  Defer(call, frontier, "a graph", [] {});
  graph->last_launch = frontier;
  ++GetState().counters.graph_launches;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  const Call call(__func__);
  call.RequireOwn(graph, "graph");
  *graph = {{nullptr, /*destroyed=*/true}};
  return call.status();
}

CUresult cuGraphExecDestroy(CUgraphExec graph) { return cuGraphDestroy(graph); }

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  const Call call(__func__);
  *event = new CUevent_st{{call.context()}, (flags & CU_EVENT_DISABLE_TIMING) == 0};
  return call.status();
}

CUresult cuEventDestroy(CUevent event) {
  const Call call(__func__);
  call.RequireOwn(event, "event");
  *event = {{nullptr, /*destroyed=*/true}};
  return call.status();
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const Call call(__func__);
  call.RequireOwn(event, "event");
  call.RequireOwn(stream, "stream");
  if (event->timed && stream->position.capture == nullptr) {
    event->time = std::make_shared<Clock::time_point>();
    Defer(call, stream->position.work, "an event", [time = event->time] { *time = Clock::now(); });
  }
  event->position = stream->position;
  return call.status();
}

CUresult cuEventQuery(CUevent event) {
  const Call call(__func__);
  RequireHostMayAsk(call, event);
  if (call.status() != CUDA_SUCCESS) return call.status();
  return IsDone(event->position.work) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  const Call call(__func__);
  RequireHostMayAsk(call, event);
  ++GetState().counters.waits;
  Run(event->position.work);
  return call.status();
}

CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent end) {
  const Call call(__func__);
  for (CUevent event : {start, end}) {
    RequireHostMayAsk(call, event);
    call.Require(event->time != nullptr, "the event has no timing, or was never recorded");
    call.Require(IsDone(event->position.work), "the event has not happened");
  }
  *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return call.status();
}

}  // extern "C"
}  // namespace lull::simulator
