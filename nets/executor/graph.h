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

// The executable form of a net or a subgraph. Loading fuses the operators, and
// creates a Step for each operator and a NetBlob for each blob. Run then runs
// the steps in order. Temporaries share one arena, which is laid out again
// whenever an output outgrows its place.
class Graph {
 public:
  using Scope = std::map<std::string, NetBlob*, std::less<>>;

  Graph(const NetDef& def, RunState& state);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // Loads a top-level net, which must have been checked. `inputs` has every
  // blob that the net reads from the workspace. The blobs that it keeps are
  // created in the workspace.
  absl::Status Load(Scope inputs, Workspace workspace);
  // Loads a subgraph for the Loop or If whose kernel is being created. This
  // graph owns the result.
  absl::StatusOr<Graph*> AddSubgraph(const NetDef& def,
                                     const Workspace& workspace);
  size_t subgraph_count() const { return subgraphs_.size(); }

  // Runs the steps in order, up to the first that fails.
  absl::Status Run();
  // Whether the latest run stopped at a queue's timeout or at the end of an
  // epoch.
  bool found_no_batch() const { return found_no_batch_; }
  // The number of runs, not counting those that found no batch.
  int64_t runs() const { return runs_; }
  // The number of earlier runs within this call of Net::Run.
  int64_t repeats() const { return repeats_; }

  // A subgraph's inputs and outputs, in the order of its definition.
  const std::vector<NetBlob*>& parameters() const { return parameters_; }
  const std::vector<NetBlob*>& results() const { return results_; }

  RunState& state() { return state_; }
  const NetArena& arena() const { return arena_; }
  // Lays the arena out again, because an output of the running step does not
  // fit. It also makes room for every temporary whose size the shape rules can
  // predict. A temporary's capacity never shrinks.
  //
  // A layout takes time for every operator, and each size that depends on data
  // can ask for one. So after a few, it is put off until the run's end, and the
  // blob's capacity stays too small.
  absl::Status MakeRoom(const std::string& blob, DataType type,
                        const Shape& shape);
  // Records the size of each buffer that this graph or a subgraph holds, by
  // address.
  void CountMemory(std::map<const void*, size_t>& buffers) const;

 private:
  struct Node {
    Step step;
    std::string place;
    std::vector<Node*> writers;  // The nodes that write this one's inputs.
  };
  struct OwnBlob {
    NetBlob blob;
    size_t writer = 0;
    // The last operator that reads more than its shape.
    size_t last_reader = 0;
  };

  absl::Status AddSteps(Workspace workspace, bool publishes);
  absl::Status AddStep(size_t index, Workspace& workspace, bool publishes);
  absl::Status RunSteps();
  absl::Status Finish(Node& node);
  // The specs of the blobs that have their values while operator `index` runs.
  TensorSpecs SpecsBefore(size_t index) const;
  absl::Status LayOut(TensorSpecs known);
  void ReleaseIfDead(OwnBlob& own) const;
  void PutOffLayout();

  const NetDef def_;
  const std::set<std::string> kept_;
  const std::set<std::string> updated_;
  RunState& state_;
  Scope scope_;  // The graph's own blobs, and those from outside.
  std::map<std::string, OwnBlob> written_;
  std::deque<NetBlob> other_blobs_;
  std::vector<NetBlob*> parameters_;
  std::vector<NetBlob*> results_;
  std::list<Graph> subgraphs_;
  std::vector<std::unique_ptr<Node>> nodes_;
  NetArena arena_;
  size_t layouts_ = 0;  // In this run.
  bool layout_is_due_ = false;
  // While a layout is due, the blobs that have not been released, with the
  // earliest last reader at the back.
  std::vector<OwnBlob*> unreleased_;
  size_t running_ = 0;
  int64_t call_ = 0;  // RunState::calls at the latest run.
  int64_t repeats_ = 0;
  int64_t runs_ = 0;
  bool found_no_batch_ = false;
};

}  // namespace stoker::internal

#endif  // STOKER_NETS_EXECUTOR_GRAPH_H_
