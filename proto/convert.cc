#include "proto/convert.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "proto/datasets.h"
#include "proto/value_lists.h"

namespace sumac {
namespace {

// Each in the order of the core's enum.
constexpr std::array kProtoDTypes = {
    v1::DTYPE_BOOL,
    v1::DTYPE_INT8,
    v1::DTYPE_INT16,
    v1::DTYPE_INT32,
    v1::DTYPE_INT64,
    v1::DTYPE_UINT8,
    v1::DTYPE_UINT16,
    v1::DTYPE_UINT32,
    v1::DTYPE_UINT64,
    v1::DTYPE_FLOAT8_E4M3FN,
    v1::DTYPE_FLOAT8_E5M2,
    v1::DTYPE_FLOAT16,
    v1::DTYPE_BFLOAT16,
    v1::DTYPE_FLOAT32,
    v1::DTYPE_FLOAT64,
    v1::DTYPE_COMPLEX64,
    v1::DTYPE_COMPLEX128,
    v1::DTYPE_FLOAT8_E4M3FNUZ,
    v1::DTYPE_FLOAT8_E5M2FNUZ,
    v1::DTYPE_FLOAT8_E8M0FNU,
};
constexpr std::array kProtoDevices = {v1::DEVICE_UNSPECIFIED, v1::DEVICE_CPU, v1::DEVICE_CUDA};
static_assert(kProtoDTypes.size() == kKnownDTypes.size());
// Op has the order of the messages' enum, which starts with a value for none.
static_assert(v1::Op_MAX == kKnownOps.size(),
              "core/ops/op.h and reducer.proto differ in their ops");

template <class Core, class Proto, size_t kSize>
std::optional<Core> Find(const std::array<Proto, kSize>& table, Proto value) {
  const auto found = std::ranges::find(table, value);
  if (found == table.end()) return std::nullopt;
  return static_cast<Core>(found - table.begin());
}

absl::Status UnknownValueError(std::string_view field, int value) {
  return absl::InvalidArgumentError(
      absl::StrCat(field, " has the unknown value ", value,
                   "; GetServerInfo lists the ops and dtypes that the server knows"));
}

void QuantizationToProto(const Quantization& quantization, v1::Quantization& message) {
  message.set_scale(quantization.scale);
  message.set_zero_point(quantization.zero_point);
}

Quantization QuantizationFromProto(const v1::Quantization& message) {
  return {.scale = message.scale(), .zero_point = message.zero_point()};
}

template <class Message>
void WriteSpec(const TensorSpec& spec, Message& message) {
  message.set_dtype(ToProto(spec.dtype));
  message.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
  if (spec.quantization) QuantizationToProto(*spec.quantization, *message.mutable_quantization());
}

template <class Message>
absl::StatusOr<TensorSpec> ReadSpec(const Message& message) {
  TensorSpec spec;
  ABSL_ASSIGN_OR_RETURN(spec.dtype, DTypeFromProto(message.dtype(), "tensor.dtype"));
  spec.shape.assign(message.shape().begin(), message.shape().end());
  if (message.has_quantization()) spec.quantization = QuantizationFromProto(message.quantization());
  ABSL_RETURN_IF_ERROR(CheckSpec(spec));
  return spec;
}

}  // namespace

// The two libraries number their codes alike.
grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

absl::Status FromGrpcStatus(const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

absl::Cord ToCord(Buffer buffer) {
  const std::string_view bytes(reinterpret_cast<const char*>(buffer.data()), buffer.size());
  // A Cord holds a few bytes within itself, which spares a scalar result an allocation.
  if (bytes.size() < sizeof(absl::Cord)) return absl::Cord(bytes);
  return absl::MakeCordFromExternal(bytes, [owner = std::move(buffer)] {});
}

void CopyCordTo(const absl::Cord& cord, std::byte* to) {
  for (const std::string_view fragment : cord.Chunks()) {
    std::memcpy(to, fragment.data(), fragment.size());
    to += fragment.size();
  }
}

v1::Op ToProto(Op op) { return static_cast<v1::Op>(static_cast<int>(op) + 1); }
v1::Dtype ToProto(DType dtype) { return kProtoDTypes[static_cast<size_t>(dtype)]; }
v1::Device ToProto(Device device) { return kProtoDevices[static_cast<size_t>(device)]; }

absl::StatusOr<Op> OpFromProto(v1::Op op) {
  if (op > v1::OP_UNSPECIFIED && op <= v1::Op_MAX) return kKnownOps[op - 1];
  if (op != v1::OP_UNSPECIFIED) return UnknownValueError("ops", op);
  return absl::InvalidArgumentError("ops has OP_UNSPECIFIED; name an op, such as OP_SUM");
}

absl::StatusOr<DType> DTypeFromProto(v1::Dtype dtype, std::string_view field) {
  if (const auto found = Find<DType>(kProtoDTypes, dtype)) return *found;
  if (dtype != v1::DTYPE_UNSPECIFIED) return UnknownValueError(field, dtype);
  return absl::InvalidArgumentError(
      absl::StrCat(field, " is DTYPE_UNSPECIFIED; name a dtype, such as DTYPE_FLOAT32"));
}

absl::StatusOr<Device> DeviceFromProto(v1::Device device) {
  if (const auto found = Find<Device>(kProtoDevices, device)) return *found;
  return absl::InvalidArgumentError(
      absl::StrCat("device has the unknown value ", static_cast<int>(device),
                   "; use DEVICE_CPU or DEVICE_CUDA, or leave it out"));
}

void SpecToProto(const TensorSpec& spec, v1::Tensor& message) { WriteSpec(spec, message); }

void SpecToProto(const TensorSpec& spec, v1::StoredTensorInfo& message) {
  WriteSpec(spec, message);
  message.set_size_bytes(spec.bytes());
}

absl::StatusOr<TensorSpec> SpecFromProto(const v1::Tensor& message) { return ReadSpec(message); }

absl::StatusOr<TensorSpec> SpecFromProto(const v1::StoredTensorInfo& message) {
  return ReadSpec(message);
}

bool HasElements(const v1::Tensor& message) {
  return !message.data().empty() || HasValueList(message);
}

absl::StatusOr<absl::Cord> ElementsFromProto(const v1::Tensor& message, const TensorSpec& spec) {
  if (!HasValueList(message)) {
    ABSL_RETURN_IF_ERROR(CheckByteCount(spec, static_cast<int64_t>(message.data().size())));
    return message.data();
  }
  if (!message.data().empty()) {
    return absl::InvalidArgumentError(
        "tensor has both data and a list of values; give its elements in one of them");
  }
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, ReadValueList(message, spec));
  return ToCord(std::move(buffer));
}

void ReductionToProto(const Reduction& reduction, v1::ReduceRequest& message) {
  for (const Op op : reduction.ops) message.add_ops(ToProto(op));
  message.mutable_axes()->Assign(reduction.axes.begin(), reduction.axes.end());
  message.set_noop_with_empty_axes(reduction.noop_with_empty_axes);
  message.set_keep_dims(reduction.keep_dims);
  message.set_skip_nan(reduction.skip_nan);
  message.set_ddof(reduction.ddof);
  if (reduction.result_dtype) message.set_result_dtype(ToProto(*reduction.result_dtype));
  if (reduction.result_quantization) {
    QuantizationToProto(*reduction.result_quantization, *message.mutable_result_quantization());
  }
  SetDecoding(reduction.decoding, message);
  for (const auto [axis, size] : reduction.windows) {
    v1::Window& window = *message.add_windows();
    window.set_axis(axis);
    window.set_size(size);
  }
  message.set_absolute(reduction.absolute);
  message.set_min_count(reduction.min_count);
  if (reduction.group_count) message.set_group_count(*reduction.group_count);
  message.mutable_q()->Assign(reduction.q.begin(), reduction.q.end());
  if (reduction.method != QuantileMethod::kLinear) {
    message.set_method(static_cast<v1::QuantileMethod>(static_cast<int>(reduction.method) + 1));
  }
  if (reduction.relative_error) message.set_relative_error(*reduction.relative_error);
  message.mutable_bins()->Assign(reduction.bins.begin(), reduction.bins.end());
}

absl::StatusOr<Reduction> ReductionFromProto(const v1::ReduceRequest& message) {
  Reduction reduction{.axes = {message.axes().begin(), message.axes().end()},
                      .noop_with_empty_axes = message.noop_with_empty_axes(),
                      .keep_dims = message.keep_dims(),
                      .skip_nan = message.skip_nan(),
                      .ddof = message.ddof(),
                      .decoding = DecodingIn(message),
                      .absolute = message.absolute(),
                      .min_count = message.min_count(),
                      .q = {message.q().begin(), message.q().end()},
                      .bins = {message.bins().begin(), message.bins().end()}};
  for (const v1::Window& window : message.windows())
    reduction.windows.push_back({window.axis(), window.size()});
  if (message.has_group_count()) reduction.group_count = message.group_count();
  if (message.has_relative_error()) reduction.relative_error = message.relative_error();
  if (!v1::QuantileMethod_IsValid(message.method()))
    return UnknownValueError("method", message.method());
  reduction.method = static_cast<QuantileMethod>(std::max(message.method() - 1, 0));
  reduction.ops.reserve(message.ops_size());
  for (int i = 0; i < message.ops_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Op op, OpFromProto(message.ops(i)));
    reduction.ops.push_back(op);
  }
  if (message.result_dtype() != v1::DTYPE_UNSPECIFIED) {
    ABSL_ASSIGN_OR_RETURN(reduction.result_dtype,
                          DTypeFromProto(message.result_dtype(), "result_dtype"));
  }
  if (message.has_result_quantization()) {
    reduction.result_quantization = QuantizationFromProto(message.result_quantization());
  }
  return reduction;
}

void SlicesToProto(std::span<const Slice> slices, SliceMessages& messages) {
  for (const Slice& slice : slices) {
    v1::Slice& added = *messages.Add();
    if (slice.start) added.set_start(*slice.start);
    if (slice.stop) added.set_stop(*slice.stop);
    if (slice.step) added.set_step(*slice.step);
  }
}

absl::StatusOr<std::vector<Slice>> SlicesFromProto(const v1::ReduceRequest& message) {
  if (message.has_tensor() && message.slices_size() > 0) {
    return absl::InvalidArgumentError(
        "slices apply to a stored or file tensor, not to a sent one; slice it before sending it");
  }
  return SlicesFromProto(message.slices());
}

std::vector<Slice> SlicesFromProto(const SliceMessages& messages) {
  std::vector<Slice> slices;
  slices.reserve(messages.size());
  for (const v1::Slice& given : messages) {
    Slice& slice = slices.emplace_back();
    if (given.has_start()) slice.start = given.start();
    if (given.has_stop()) slice.stop = given.stop();
    if (given.has_step()) slice.step = given.step();
  }
  return slices;
}

const v1::Operand* OperandIn(const v1::ReduceRequest& message, Role role) {
  const std::array has = {message.has_weights(), message.has_where(), message.has_minus(),
                          message.has_groups()};
  const std::array all = {&message.weights(), &message.where(), &message.minus(),
                          &message.groups()};
  return has[role] ? all[role] : nullptr;
}

v1::Operand& AddOperand(v1::ReduceRequest& message, Role role) {
  if (role == kWeights) return *message.mutable_weights();
  if (role == kWhere) return *message.mutable_where();
  return role == kMinus ? *message.mutable_minus() : *message.mutable_groups();
}

void PartialToProto(const PartialOptions& partial, v1::ReduceRequest& message) {
  v1::Partial& out = *message.mutable_partial();
  if (!partial.place) return;
  const auto& [origin, whole] = *partial.place;
  out.mutable_place()->mutable_origin()->Assign(origin.begin(), origin.end());
  out.mutable_place()->mutable_whole_shape()->Assign(whole.begin(), whole.end());
}

std::optional<PartialOptions> PartialFromProto(const v1::ReduceRequest& message) {
  if (!message.has_partial()) return std::nullopt;
  const v1::Partial& given = message.partial();
  PartialOptions partial;
  if (given.has_place()) {
    const v1::Place& place = given.place();
    partial.place = {{place.origin().begin(), place.origin().end()},
                     {place.whole_shape().begin(), place.whole_shape().end()}};
  }
  return partial;
}

bool WantsValueLists(const v1::ReduceRequest& message) {
  return message.return_values() || (HasValueList(message.tensor()) && !message.has_partial());
}

void PhasesToProto(const Phases& phases, v1::Phases& message) {
  message.set_receive_seconds(phases.receive);
  message.set_queue_seconds(phases.queue);
  message.set_read_seconds(phases.read);
  message.set_decode_seconds(phases.decode);
  message.set_compute_seconds(phases.compute);
  message.set_send_seconds(phases.send);
}

Phases PhasesFromProto(const v1::Phases& message) {
  return {message.receive_seconds(), message.queue_seconds(),   message.read_seconds(),
          message.decode_seconds(),  message.compute_seconds(), message.send_seconds()};
}

void OutcomeHeadToProto(const Outcome& outcome, v1::ReduceResponse& message) {
  for (const Tensor& result : outcome.results) SpecToProto(result.spec, *message.add_results());
  message.set_device(ToProto(outcome.device));
  message.set_queue_seconds(outcome.queue_seconds);
  message.set_compute_seconds(outcome.compute_seconds);
}

void OutcomeToProto(Outcome outcome, bool value_lists, v1::ReduceResponse& message) {
  OutcomeHeadToProto(outcome, message);
  for (int i = 0; i < std::ssize(outcome.results); ++i) {
    Tensor& result = outcome.results[i];
    v1::Tensor& tensor = *message.mutable_results(i);
    if (value_lists) FillValueList(result.spec.dtype, result.data.span(), tensor);
    tensor.set_data(ToCord(std::move(result.data)));
  }
}

absl::StatusOr<Outcome> OutcomeHeadFromProto(const v1::ReduceResponse& message,
                                             std::span<const std::byte> output) {
  Outcome outcome{.queue_seconds = message.queue_seconds(),
                  .compute_seconds = message.compute_seconds(),
                  .phases = PhasesFromProto(message.phases())};
  ABSL_ASSIGN_OR_RETURN(outcome.device, DeviceFromProto(message.device()));
  outcome.results.reserve(message.results_size());
  for (const v1::Tensor& tensor : message.results()) {
    Tensor& result = outcome.results.emplace_back();
    ABSL_ASSIGN_OR_RETURN(result.spec, SpecFromProto(tensor));
    ABSL_ASSIGN_OR_RETURN(result.data, Buffer::Allocate(result.spec.bytes()));
    if (!tensor.has_shared()) continue;
    const int64_t offset = tensor.shared().offset();
    if (offset < 0 || offset > std::ssize(output) - result.data.size()) {
      return absl::InternalError("the server's reply has a result outside the request's output");
    }
    std::ranges::copy(output.subspan(offset, result.data.size()), result.data.data());
  }
  return outcome;
}

absl::StatusOr<Outcome> OutcomeFromProto(const v1::ReduceResponse& message,
                                         std::span<const std::byte> output) {
  ABSL_ASSIGN_OR_RETURN(Outcome outcome, OutcomeHeadFromProto(message, output));
  for (int i = 0; i < message.results_size(); ++i) {
    if (message.results(i).has_shared()) continue;
    const absl::Cord& data = message.results(i).data();
    Tensor& result = outcome.results[i];
    ABSL_RETURN_IF_ERROR(CheckByteCount(result.spec, static_cast<int64_t>(data.size())));
    CopyCordTo(data, result.data.data());
  }
  return outcome;
}

}  // namespace sumac
