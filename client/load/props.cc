#include "client/load/props.h"

#include <utility>

#include "absl/status/status_macros.h"

namespace sumac::load {
namespace {

absl::Status Unless(absl::StatusCode harmless, const absl::Status& status) {
  return status.code() == harmless ? absl::OkStatus() : status;
}

absl::Status CheckAccumulator(const Client& client, const Workload& workload,
                              const CallOptions& options, std::string& wrong) {
  absl::StatusOr<Accumulated> all = client.ReadAccumulator({workload.StoredName(0)}, options);
  // It has had no contribution.
  if (absl::IsFailedPrecondition(all.status())) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(all.status());
  if (wrong.empty() && !all->tensors.empty()) {
    wrong = workload.CheckTotal(all->ids, {std::move(all->tensors[0].results)}).message();
  }
  return absl::OkStatus();
}

}  // namespace

bool HasProps(const Work& work) {
  return work.mode == Mode::kStored || work.mode == Mode::kAccumulator;
}

absl::Status SetUp(const Client& client, const Workload& workload, Seconds ttl,
                   const CallOptions& options) {
  constexpr auto kTaken = absl::StatusCode::kAlreadyExists;
  const Work& work = workload.work();
  const PutOptions put = {.device = work.device, .ttl = ttl};
  if (work.mode == Mode::kAccumulator) {
    const AccumulatorQuery query = {work.reduction, work.device};
    return Unless(kTaken,
                  client.CreateAccumulator(workload.StoredName(0), query, put, options).status());
  }
  for (int64_t input = 0; work.mode == Mode::kStored && input < workload.size(); ++input) {
    ABSL_RETURN_IF_ERROR(Unless(
        kTaken,
        client.Put(workload.StoredName(input), workload.View(input), put, options).status()));
  }
  return absl::OkStatus();
}

absl::Status TakeDown(const Client& client, const Workload& workload, const CallOptions& options,
                      std::string& wrong) {
  constexpr auto kGone = absl::StatusCode::kNotFound;
  const Mode mode = workload.work().mode;
  if (mode == Mode::kAccumulator) {
    ABSL_RETURN_IF_ERROR(Unless(kGone, CheckAccumulator(client, workload, options, wrong)));
    return Unless(kGone, client.Delete(workload.StoredName(0), options));
  }
  for (int64_t input = 0; mode == Mode::kStored && input < workload.size(); ++input) {
    ABSL_RETURN_IF_ERROR(Unless(kGone, client.Delete(workload.StoredName(input), options)));
  }
  return absl::OkStatus();
}

}  // namespace sumac::load
