#include "stoker/data_workers.h"

#include <utility>

#include "data_workers/coordinator/source.h"
#include "data_workers/coordinator/source_plan.h"
#include "data_workers/roster.h"
#include "data_workers/workers/worker_loop.h"
#include "stoker/origin.h"
#include "workspace/base/errors.h"

namespace stoker {

using internal::Annotate;
using internal::CallCatching;
using internal::Cat;
using internal::Quoted;
using internal::RosterMember;

namespace {

absl::Status StopMembers(const internal::Roster::Members& members,
                         const Clock& clock, absl::Duration timeout) {
  const TimePoint start = clock.Now();
  for (const auto& member : members) {
    member->stop_was_called = true;
    member->group->RequestStop();
  }
  absl::Status all;
  for (const auto& member : members) {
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

}  // namespace

DataWorkers::DataWorkers(Workspace workspace)
    : context_(workspace.context()),
      roster_(internal::MakeSharedInProcess<internal::Roster>(
          std::move(workspace))) {}

DataWorkers::~DataWorkers() = default;

absl::Status DataWorkers::CheckOrigin() const {
  return context_->origin().Check("the DataWorkers or its Workspace");
}

absl::StatusOr<Coordinator*> DataWorkers::AddSource(
    SourceOptions options, const DataSource& source,
    const SamplingOptions& sampling) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const std::string name = options.name;
  STOKER_RETURN_IF_ERROR(roster_->class_labels().Add(name, source.classes));
  absl::StatusOr<Coordinator*> added =
      AddPlanned(name, internal::PlanDataSource(std::move(options), source,
                                                sampling, context_->pool()));
  if (!added.ok()) roster_->class_labels().Remove(source.classes);
  return added;
}

absl::StatusOr<Coordinator*> DataWorkers::AddSource(SourceOptions options,
                                                    FetchFunction fetch) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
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
    source = internal::Source::Create(context_, *std::move(plan));
    return absl::OkStatus();
  });
  if (!created.ok()) return Annotate(created, "source " + Quoted(name));
  auto member = std::make_shared<RosterMember>();
  member->group = source;
  member->coordinator.reset(new Coordinator(std::move(source)));
  member->queues = member->coordinator->queues_;
  STOKER_RETURN_IF_ERROR(roster_->Admit(member));
  return member->coordinator.get();
}

absl::Status DataWorkers::AddWorkerLoop(
    WorkerLoopOptions options,
    std::function<absl::Status(FetchContext&)> work) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  STOKER_RETURN_IF_ERROR(
      Annotate(work ? internal::CheckWorkerOptions(options)
                    : internal::InvalidArgument("the function is empty"),
               "worker loop " + Quoted(options.name)));
  auto member = std::make_shared<RosterMember>();
  member->group = std::make_shared<internal::WorkerLoop>(
      context_, std::move(options), std::move(work));
  return roster_->Admit(member);
}

absl::Status DataWorkers::Start() {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  const internal::MutexLock lock(start_mutex_);
  internal::Roster::Members fresh;
  absl::Status earlier_failure;
  for (const auto& member : roster_->ListUnstarted()) {
    if (member->start_result.has_value()) {
      earlier_failure.Update(*member->start_result);
    } else {
      fresh.push_back(member);
    }
  }

  absl::Status status;
  for (const auto& member : fresh) {
    if (status.ok())
      status = CallCatching([&] { return member->group->Launch(); });
  }
  for (const auto& member : fresh) {
    if (status.ok())
      status = CallCatching([&] { return member->group->AwaitInit(); });
  }
  for (const auto& member : fresh) {
    member->start_result = status;
    if (status.ok()) {
      member->has_started = true;
      member->group->Release();
    } else {
      member->group->Fail(status);
    }
  }
  status.Update(earlier_failure);
  return status;
}

absl::Status DataWorkers::Stop(absl::Duration timeout) {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  return StopMembers(roster_->ListToStop(), context_->clock(), timeout);
}

absl::Status DataWorkers::Stop(std::string_view name, absl::Duration timeout) {
  STOKER_ASSIGN_OR_RETURN(const auto member, FindMember(name));
  return StopMembers({member}, context_->clock(), timeout);
}

absl::Status DataWorkers::AwaitWorkerLoop(std::string_view name,
                                          absl::Duration timeout) {
  STOKER_ASSIGN_OR_RETURN(const auto member, FindMember(name));
  if (member->coordinator != nullptr) {
    return internal::InvalidArgument(Quoted(name),
                                     " is a source, not a worker loop");
  }
  return member->group->AwaitWork(timeout);
}

absl::StatusOr<Coordinator*> DataWorkers::Find(std::string_view name) const {
  STOKER_ASSIGN_OR_RETURN(const auto member, FindMember(name));
  if (member->coordinator == nullptr) {
    return internal::InvalidArgument(Quoted(name),
                                     " is a worker loop, not a source");
  }
  return member->coordinator.get();
}

absl::StatusOr<std::shared_ptr<RosterMember>> DataWorkers::FindMember(
    std::string_view name) const {
  STOKER_RETURN_IF_ERROR(CheckOrigin());
  return roster_->Find(name);
}

}  // namespace stoker
