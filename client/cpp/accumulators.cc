// Client's methods for accumulators.

#include <array>
#include <random>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/cpp/client.h"
#include "client/cpp/connection.h"
#include "client/cpp/inputs.h"
#include "client/cpp/rpc.h"
#include "client/cpp/streams.h"
#include "proto/convert.h"
#include "proto/datasets.h"

namespace sumac {
namespace {

using Stub = v1::ReducerService::Stub;

absl::StatusOr<AccumulatorInfo> InfoFromProto(const v1::AccumulatorInfo& message) {
  AccumulatorInfo info = {.name = message.name(),
                          .version = message.version(),
                          .contributions = message.contributions(),
                          .total_weight = message.total_weight(),
                          .size_bytes = message.size_bytes()};
  for (int i = 0; i < message.ops_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(info.ops.emplace_back(), OpFromProto(message.ops(i)));
  }
  if (message.has_expires_in_seconds()) info.expires_in_seconds = message.expires_in_seconds();
  return info;
}

absl::Status KeptOperandToProto(const Client& client, const Operand& operand,
                                const CallOptions& options, v1::Operand& message) {
  message.mutable_shape()->Assign(operand.shape.begin(), operand.shape.end());
  v1::Tensor& tensor = *message.mutable_tensor();
  if (const auto* view = std::get_if<TensorView>(&operand.input)) {
    ABSL_RETURN_IF_ERROR(CheckView(*view));
    ABSL_ASSIGN_OR_RETURN(const TensorView sliced, ApplySlices(*view, operand.slices));
    ABSL_ASSIGN_OR_RETURN(const absl::Cord data,
                          ReadPiece(sliced, 0, sliced.spec.bytes(), options));
    SpecToProto(sliced.spec, tensor);
    tensor.set_data(data);
    SetDecoding(operand.decoding, message);
    return absl::OkStatus();
  }
  ServerElements named = {.slices = operand.slices, .decoding = operand.decoding};
  if (const auto* stored = std::get_if<StoredInput>(&operand.input)) named.input = *stored;
  if (const auto* file = std::get_if<FileInput>(&operand.input)) named.input = *file;
  ABSL_ASSIGN_OR_RETURN(Elements fetched, client.Get(named, options));
  SpecToProto(fetched.tensor.spec, tensor);
  tensor.set_data(ToCord(std::move(fetched.tensor.data)));
  SetDecoding(fetched.decoding, message);
  return absl::OkStatus();
}

absl::StatusOr<AccumulatorInfo> Create(const Call& call, std::string_view name,
                                       const PutOptions& put, v1::CreateAccumulatorRequest head,
                                       SentTensors sent) {
  ABSL_RETURN_IF_ERROR(CheckText("name", name));
  head.set_name(name);
  head.set_overwrite(put.overwrite);
  head.set_ttl_seconds(put.ttl.count());
  ABSL_ASSIGN_OR_RETURN(const auto response, StreamCreate(call, head, sent));
  return InfoFromProto(response.info());
}

absl::StatusOr<Outcome> Read(const Call& call, const StoredInput& accumulator, bool export_state,
                             v1::ReduceResponse& head) {
  v1::ReadAccumulatorRequest request;
  ABSL_RETURN_IF_ERROR(InputToProto(accumulator, *request.mutable_accumulator()));
  request.set_export_state(export_state);
  ABSL_ASSIGN_OR_RETURN(Outcome outcome, StreamRead(call, request, head));
  if (std::ssize(outcome.results) == int64_t{head.names_size()} * head.ops_size() + 1)
    return outcome;
  return absl::InternalError("the server's reply has not one result for each tensor and op");
}

std::string RandomId() {
  std::random_device random;
  std::string id;
  for (int i = 0; i < 4; ++i) absl::StrAppend(&id, absl::Hex(random(), absl::kZeroPad8));
  return id;
}

}  // namespace

absl::StatusOr<AccumulatorInfo> Client::CreateAccumulator(std::string_view name,
                                                          const AccumulatorQuery& query,
                                                          const PutOptions& put,
                                                          const CallOptions& options) const {
  v1::CreateAccumulatorRequest head;
  v1::ReduceRequest& request = *head.mutable_reduction();
  ReductionToProto(query.reduction, request);
  request.set_device(ToProto(query.device));
  // In the order of the roles.
  const std::array operands = {&query.weights, &query.where, &query.minus, &query.groups};
  for (const Role role : kRoles) {
    const std::optional<Operand>& operand = *operands[role];
    if (!operand) continue;
    ABSL_RETURN_IF_ERROR(KeptOperandToProto(*this, *operand, options, AddOperand(request, role)))
            .SetPrepend()
        << kRoleNames[role] << ": ";
  }
  return Create(Call(*connection_, options, Call::Route::kOneServer), name, put, std::move(head),
                {});
}

absl::StatusOr<AccumulatorInfo> Client::RestoreAccumulator(std::string_view name,
                                                           const StateView& state,
                                                           const PutOptions& put,
                                                           const CallOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckView(state.bytes));
  v1::CreateAccumulatorRequest head;
  head.set_state_bytes(state.bytes.spec.bytes());
  return Create(Call(*connection_, options, Call::Route::kOneServer), name, put, std::move(head),
                std::array{&state.bytes});
}

absl::StatusOr<AccumulatorInfo> Client::OpenAccumulator(std::string_view name,
                                                        const CallOptions& options) const {
  ABSL_RETURN_IF_ERROR(CheckText("name", name));
  v1::OpenAccumulatorRequest request;
  request.set_name(name);
  const Call call(*connection_, options, Call::Route::kOneServer);
  ABSL_ASSIGN_OR_RETURN(const auto response,
                        Unary(call, &Stub::PrepareAsyncOpenAccumulator, request));
  return InfoFromProto(response.info());
}

absl::StatusOr<std::vector<AccumulatorInfo>> Client::ListAccumulators(
    const CallOptions& options) const {
  const Call call(*connection_, options, Call::Route::kOneServer);
  std::vector<AccumulatorInfo> all;
  v1::ListTensorsRequest request;
  request.set_accumulators(true);
  do {
    ABSL_ASSIGN_OR_RETURN(const auto page, Unary(call, &Stub::PrepareAsyncListTensors, request));
    for (const v1::AccumulatorInfo& each : page.accumulators()) {
      ABSL_ASSIGN_OR_RETURN(all.emplace_back(), InfoFromProto(each));
    }
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return all;
}

absl::StatusOr<bool> Client::Contribute(const StoredInput& accumulator,
                                        const Contribution& contribution,
                                        const CallOptions& options) const {
  v1::ContributeRequest head;
  ABSL_RETURN_IF_ERROR(InputToProto(accumulator, *head.mutable_accumulator()));
  ABSL_RETURN_IF_ERROR(CheckText("id", contribution.id));
  head.set_id(contribution.id.empty() ? RandomId() : contribution.id);
  if (contribution.weight) head.set_weight(*contribution.weight);
  std::vector<const TensorView*> sent;
  for (const auto& [name, input, decoding] : contribution.tensors) {
    ABSL_RETURN_IF_ERROR(CheckText("name", name));
    v1::NamedTensor& entry = *head.add_tensors();
    entry.set_name(name);
    SetDecoding(decoding, entry);
    if (const auto* view = std::get_if<TensorView>(&input)) {
      ABSL_RETURN_IF_ERROR(CheckView(*view));
      SpecToProto(view->spec, *entry.mutable_tensor());
      sent.push_back(view);
    } else {
      ABSL_RETURN_IF_ERROR(InputToProto(std::get<ServerElements>(input), *entry.mutable_source()));
    }
  }
  const Call call(*connection_, options, Call::Route::kOneServer);
  ABSL_ASSIGN_OR_RETURN(const auto response, StreamContribution(call, head, sent));
  return response.counted() || contribution.id.empty();
}

absl::StatusOr<Accumulated> Client::ReadAccumulator(const StoredInput& accumulator,
                                                    const CallOptions& options) const {
  v1::ReduceResponse head;
  ABSL_ASSIGN_OR_RETURN(Outcome outcome, Read(Call(*connection_, options, Call::Route::kOneServer),
                                              accumulator, /*export_state=*/false, head));
  Accumulated all = {.phases = outcome.phases};
  ABSL_ASSIGN_OR_RETURN(all.info, InfoFromProto(head.accumulator()));
  auto next = std::make_move_iterator(outcome.results.begin());
  for (const std::string& name : head.names()) {
    all.tensors.push_back({name, {next, next + head.ops_size()}});
    next += head.ops_size();
  }
  const Buffer& ids = outcome.results.back().data;
  all.ids = absl::StrSplit(std::string_view(reinterpret_cast<const char*>(ids.data()), ids.size()),
                           absl::ByChar('\0'), absl::SkipEmpty());
  return all;
}

absl::StatusOr<Buffer> Client::ExportAccumulator(const StoredInput& accumulator,
                                                 const CallOptions& options) const {
  v1::ReduceResponse head;
  ABSL_ASSIGN_OR_RETURN(Outcome outcome, Read(Call(*connection_, options, Call::Route::kOneServer),
                                              accumulator, /*export_state=*/true, head));
  return std::move(outcome.results.front().data);
}

}  // namespace sumac
