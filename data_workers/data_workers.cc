#include "stoker/data_workers.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "data_workers/coordinator/source.h"
#include "data_workers/coordinator/source_plan.h"
#include "data_workers/workers/worker_loop.h"
#include "workspace/base/errors.h"

namespace stoker {

using internal::Annotate;
using internal::CallCatching;
using internal::Cat;
using internal::Quoted;

// A source or a worker loop.
struct DataWorkers::Member {
  std::shared_ptr<internal::WorkerGroup> group;
  std::unique_ptr<Coordinator> coordinator;  // Null for a worker loop.
  std::optional<absl::Status> start_result;  // Guarded by `start_mutex_`.
  std::atomic<bool> stop_was_called{false};
  std::atomic<bool> is_replaced{false};  // A later member has its name.
};

DataWorkers::DataWorkers(Workspace workspace)
    : workspace_(std::move(workspace)) {}

DataWorkers::~DataWorkers() {
  for (const auto& member : members_) member->group->RequestStop();
  for (const auto& member : members_) {
    if (member->stop_was_called) {
      // This joins the threads that have ended since Stop, which named the
      // others.
      member->group->AwaitStop(absl::ZeroDuration()).IgnoreError();
      member->group->Detach();
    } else if (const absl::Status status =
                   member->group->AwaitStop(absl::InfiniteDuration());
               !status.ok()) {
      workspace_.context()->Log(LogLevel::kError,
                                internal::FromAbsl(status.message()));
    }
    // If there is no memory even to look a name up, the stopped queue stays in
    // the Workspace.
    CallCatching([&] {
      RemoveQueues(*member);
      return absl::OkStatus();
    }).IgnoreError();
  }
}

absl::StatusOr<Coordinator*> DataWorkers::AddSource(
    SourceOptions options, const DataSource& source,
    const SamplingOptions& sampling) {
  const std::string name = options.name;
  return AddPlanned(
      name, internal::PlanDataSource(std::move(options), source, sampling,
                                     workspace_.context()->pool()));
}

absl::StatusOr<Coordinator*> DataWorkers::AddSource(SourceOptions options,
                                                    FetchFunction fetch) {
  const std::string name = options.name;
  return AddPlanned(name,
                    internal::PlanSource(std::move(options), std::move(fetch)));
}

absl::StatusOr<Coordinator*> DataWorkers::AddPlanned(
    std::string_view name, absl::StatusOr<internal::SourcePlan> plan) {
  if (!plan.ok()) return Annotate(plan.status(), "source " + Quoted(name));
  std::shared_ptr<internal::Source> source;
  // Large options can make the allocation of the queues fail.
  const absl::Status created = CallCatching([&] {
    source = internal::Source::Create(workspace_.context(), *std::move(plan));
    return absl::OkStatus();
  });
  if (!created.ok()) return Annotate(created, "source " + Quoted(name));
  auto member = std::make_unique<Member>();
  member->group = source;
  member->coordinator.reset(new Coordinator(std::move(source)));
  Coordinator* coordinator = member->coordinator.get();
  STOKER_RETURN_IF_ERROR(Admit(std::move(member)));
  return coordinator;
}

absl::Status DataWorkers::AddWorkerLoop(
    WorkerLoopOptions options,
    std::function<absl::Status(FetchContext&)> work) {
  STOKER_RETURN_IF_ERROR(
      Annotate(work ? internal::CheckWorkerOptions(options)
                    : internal::InvalidArgument("the function is empty"),
               "worker loop " + Quoted(options.name)));
  auto member = std::make_unique<Member>();
  member->group = std::make_shared<internal::WorkerLoop>(
      workspace_.context(), std::move(options), std::move(work));
  return Admit(std::move(member));
}

absl::Status DataWorkers::Admit(std::unique_ptr<Member> member) {
  const internal::MutexLock lock(mutex_);
  for (const auto& other : members_) {
    if (other->group->name() != member->group->name()) continue;
    if (!other->group->stop_requested()) {
      return absl::AlreadyExistsError(
          Cat(other->group->label(), " exists already, and is not stopped"));
    }
    other->is_replaced = true;
    // Its Stop may have had to leave threads behind.
    other->group->JoinExited();
    RemoveQueues(*other);
  }
  if (member->coordinator != nullptr) {
    for (const auto& queue : member->coordinator->queues_) {
      if (const absl::Status status = workspace_.Add(queue->name(), queue);
          !status.ok()) {
        RemoveQueues(*member);
        return Annotate(status, member->group->label());
      }
    }
  }
  members_.push_back(std::move(member));
  return absl::OkStatus();
}

void DataWorkers::RemoveQueues(const Member& member) {
  if (member.coordinator == nullptr) return;
  for (const auto& queue : member.coordinator->queues_) {
    // The user may have removed the blob, or put another in its place.
    const auto blob = workspace_.Get<BlobsQueue>(queue->name());
    if (blob.ok() && *blob == queue) {
      workspace_.Remove(queue->name()).IgnoreError();
    }
  }
}

absl::Status DataWorkers::Start() {
  const internal::MutexLock lock(start_mutex_);
  std::vector<Member*> fresh;
  absl::Status earlier_failure;
  for (Member* member : ListMembers()) {
    if (member->stop_was_called || member->is_replaced) continue;
    if (member->start_result.has_value()) {
      earlier_failure.Update(*member->start_result);
    } else {
      fresh.push_back(member);
    }
  }

  absl::Status status;
  for (Member* member : fresh) {
    if (status.ok())
      status = CallCatching([&] { return member->group->Launch(); });
  }
  for (Member* member : fresh) {
    if (status.ok())
      status = CallCatching([&] { return member->group->AwaitInit(); });
  }
  for (Member* member : fresh) {
    member->start_result = status;
    if (status.ok()) {
      member->group->Release();
    } else {
      member->group->Fail(status);
    }
  }
  status.Update(earlier_failure);
  return status;
}

absl::Status DataWorkers::Stop(absl::Duration timeout) {
  std::vector<Member*> members = ListMembers();
  // The Stop that ended a replaced member has already returned its error.
  std::erase_if(members, [](const Member* member) {
    return member->is_replaced && member->stop_was_called;
  });
  return StopMembers(members, timeout);
}

absl::Status DataWorkers::Stop(std::string_view name, absl::Duration timeout) {
  STOKER_ASSIGN_OR_RETURN(Member * member, FindMember(name));
  return StopMembers({member}, timeout);
}

absl::Status DataWorkers::StopMembers(const std::vector<Member*>& members,
                                      absl::Duration timeout) {
  const Clock& clock = workspace_.context()->clock();
  const TimePoint start = clock.Now();
  for (Member* member : members) {
    member->stop_was_called = true;
    member->group->RequestStop();
  }
  absl::Status all;
  for (Member* member : members) {
    const absl::Status status =
        member->group->AwaitStop(timeout - clock.Since(start));
    if (status.ok()) continue;
    absl::Status both(status.code(),
                      Cat(all.message(), "\nalso: ", status.message()));
    status.ForEachPayload([&](absl::string_view key, const absl::Cord& value) {
      both.SetPayload(key, value);
    });
    all = all.ok() ? status : both;
  }
  return all;
}

absl::Status DataWorkers::AwaitWorkerLoop(std::string_view name,
                                          absl::Duration timeout) {
  STOKER_ASSIGN_OR_RETURN(Member * member, FindMember(name));
  if (member->coordinator != nullptr) {
    return internal::InvalidArgument(Quoted(name),
                                     " is a source, not a worker loop");
  }
  return member->group->AwaitWork(timeout);
}

absl::StatusOr<Coordinator*> DataWorkers::Find(std::string_view name) const {
  STOKER_ASSIGN_OR_RETURN(Member * member, FindMember(name));
  if (member->coordinator == nullptr) {
    return internal::InvalidArgument(Quoted(name),
                                     " is a worker loop, not a source");
  }
  return member->coordinator.get();
}

absl::StatusOr<DataWorkers::Member*> DataWorkers::FindMember(
    std::string_view name) const {
  const std::vector<Member*> members = ListMembers();
  std::vector<std::string> names;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    if ((*member)->group->name() == name) return *member;
    names.push_back((*member)->group->name());
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return absl::NotFoundError(
      Cat("no source or worker loop is named ", Quoted(name),
          "; the names are: ", internal::QuotedList(names)));
}

std::vector<DataWorkers::Member*> DataWorkers::ListMembers() const {
  const internal::MutexLock lock(mutex_);
  std::vector<Member*> members;
  members.reserve(members_.size());
  for (const auto& member : members_) members.push_back(member.get());
  return members;
}

}  // namespace stoker
