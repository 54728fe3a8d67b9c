// The steps of a net or of a subgraph, and the blobs between them.

#ifndef STOKER_NETS_EXECUTOR_GRAPH_H_
#define STOKER_NETS_EXECUTOR_GRAPH_H_

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "nets/executor/arena.h"
#include "nets/executor/step.h"

namespace stoker::internal {

class Graph {
 public:
  using Scope = std::map<std::string, NetBlob*, std::less<>>;

  Graph(const NetDef& def, RunState& state);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // For the whole net, which has been checked. `inputs` has all that it reads
  // from the workspace, where it creates the blobs that it keeps.
  absl::Status Load(Scope inputs, Workspace workspace);
  // For a kernel that is being made. The result belongs to this graph.
  absl::StatusOr<Graph*> AddSubgraph(const NetDef& def,
                                     const Workspace& workspace);
  size_t subgraph_count() const { return subgraphs_.size(); }

  // Runs the steps in order, up to the first that fails.
  absl::Status Run();
  // Whether the latest run met a queue that may have a batch later.
  bool found_no_batch() const { return found_no_batch_; }
  int64_t runs() const { return runs_; }  // Without those.

  // A subgraph's, in the order of its definition.
  const std::vector<NetBlob*>& parameters() const { return parameters_; }
  const std::vector<NetBlob*>& results() const { return results_; }

  RunState& state() { return state_; }
  const NetArena& arena() const { return arena_; }
  // Lays the arena out anew, for an output of the running step that does not
  // fit, and for all that the shape rules foresee. Places only ever grow.
  absl::Status MakeRoom(const std::string& blob, DataType type,
                        const Shape& shape);
  // Adds the size of each buffer that it or a subgraph holds, by address.
  void CountMemory(std::map<const void*, size_t>& buffers) const;

 private:
  struct Node {
    Step step;
    std::string place;
    std::vector<Node*> writers;  // Of its inputs.
  };
  struct OwnBlob {
    NetBlob blob;
    size_t writer = 0;
    size_t last_reader = 0;  // Of its elements.
  };

  absl::Status AddSteps(Workspace workspace, bool publishes);
  absl::Status AddStep(size_t index, Workspace& workspace, bool publishes);
  absl::Status RunSteps();
  absl::Status Finish(Node& node);
  // The specs of the blobs that have their values while operator `index` runs.
  TensorSpecs SpecsBefore(size_t index) const;
  void ReleaseDeadBlobs();

  const NetDef def_;
  const std::set<std::string> kept_;
  RunState& state_;
  Scope scope_;  // Its own blobs, and those from outside.
  std::map<std::string, OwnBlob> written_;
  std::deque<NetBlob> other_blobs_;
  std::vector<NetBlob*> parameters_;
  std::vector<NetBlob*> results_;
  std::list<Graph> subgraphs_;
  std::vector<std::unique_ptr<Node>> nodes_;
  NetArena arena_;
  size_t running_ = 0;
  int64_t runs_ = 0;
  bool found_no_batch_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_GRAPH_H_
