#include "client/load/workload.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <random>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/words.h"
#include "client/cpp/regions.h"
#include "client/load/inputs.h"
#include "core/reference/reference.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/support/byte_buffer.h"
#include "proto/convert.h"

namespace sumac::load {
namespace {

// A serialized message, in parts. Protobuf would copy a tensor into each message that holds it,
// and a batch holds the same ones as the next.
using Parts = std::vector<grpc::Slice>;

// Up to here, one copy costs less memory than many parts cost time at every send.
constexpr size_t kJoinUpTo = 128 << 10;

size_t Length(const Parts& parts) {
  size_t length = 0;
  for (const grpc::Slice& part : parts) length += part.size();
  return length;
}

Parts PartsOf(const google::protobuf::MessageLite& message) {
  return {grpc::Slice(message.SerializeAsString())};
}

Parts Join(Parts first, const Parts& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// `content` as the field `number`, of a message or of bytes.
Parts Field(int number, const Parts& content) {
  using google::protobuf::io::CodedOutputStream;
  constexpr int kLengthDelimited = 2;
  std::array<uint8_t, 16> head;
  uint8_t* end = CodedOutputStream::WriteTagToArray(number << 3 | kLengthDelimited, head.data());
  end = CodedOutputStream::WriteVarint64ToArray(Length(content), end);
  return Join({grpc::Slice(head.data(), end - head.data())}, content);
}

grpc::ByteBuffer Message(const Parts& parts) {
  if (Length(parts) > kJoinUpTo) return {parts.data(), parts.size()};
  std::string bytes;
  for (const grpc::Slice& part : parts) bytes.append(part.begin(), part.end());
  const grpc::Slice whole(bytes);
  return {&whole, 1};
}

grpc::Slice SliceOwning(std::vector<std::byte> data) {
  auto* owner = new std::vector<std::byte>(std::move(data));
  return {owner->data(), owner->size(),
          [](void* vector) { delete static_cast<std::vector<std::byte>*>(vector); }, owner};
}

absl::Status CheckMemory(const Work& work, const Plan& plan) {
  // The solver keeps an offset and up to three wide numbers for each element behind one output.
  constexpr double kBytesToSolve = 8 + 3 * sizeof(reference::Number);
  const double answers = 1.0 * plan.outputs * plan.results.size() * sizeof(reference::Answer) *
                         (IsComplex(plan.input.dtype) ? 2 : 1);
  const double needed = *work.inputs * (plan.input.bytes() + answers + plan.result_bytes()) +
                        plan.reduced * kBytesToSolve;
  const int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (needed <= memory) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(*work.inputs, " tensors of --shape ", ShapeText(plan.input.shape),
                   " and their answers need more than this machine's ", cli::SizeText(memory),
                   " of memory; use a smaller shape, or fewer --inputs"));
}

absl::Status CheckMessage(const Work& work, double bytes, int64_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "a request of --shape ", ShapeText(work.input.shape), " does not fit the server's limit of ",
      cli::SizeText(limit), " on a message; use ",
      *work.batch_size > 1 ? "a lower --batch-size" : "--mode stream or --mode stored"));
}

}  // namespace

struct Workload::Input {
  grpc::Slice data;
  std::string stored_name;
  // In shared mode, a copy of the data.
  std::shared_ptr<OwnRegion> region;
  std::vector<grpc::ByteBuffer> messages;
  reference::Expected expected;

  // A server gives the same bits every time, so results that have passed once are known again at
  // the speed of memcmp. Replicas may differ by device and instruction set. The first `known_count`
  // never change.
  std::array<std::vector<Tensor>, 4> known;
  std::atomic<size_t> known_count = 0;
  std::mutex adding;

  bool Knows(const v1::ReduceResponse& response) const {
    const auto same = [](const Tensor& tensor, const v1::Tensor& message) {
      return message.dtype() == ToProto(tensor.spec.dtype) && !message.has_quantization() &&
             std::ranges::equal(message.shape(), tensor.spec.shape) &&
             message.data() == std::string_view(reinterpret_cast<const char*>(tensor.data.data()),
                                                tensor.data.size());
    };
    return std::any_of(known.begin(), known.begin() + known_count, [&](const auto& results) {
      return std::ranges::equal(results, response.results(), same);
    });
  }
};

Workload::Workload(Work work, int64_t result_bytes)
    : work_(std::move(work)), result_bytes_(result_bytes) {}

Workload::~Workload() = default;

std::unique_ptr<Workload> Workload::OfFile(const Work& work, reference::Expected expected) {
  int64_t result_bytes = 0;
  for (const auto& result : expected.results) result_bytes += result.spec.bytes();
  std::unique_ptr<Workload> workload(new Workload(work, result_bytes));
  workload->inputs_.emplace_back(std::make_unique<Input>())->expected = std::move(expected);
  workload->Serialize(kPieceBytes);
  return workload;
}

absl::StatusOr<std::unique_ptr<Workload>> Workload::Make(const Work& work,
                                                         const Surroundings& around) {
  const auto& [max_message_bytes, shared_folder] = around;
  ABSL_ASSIGN_OR_RETURN(const Plan plan, MakePlan(work.input, work.reduction));
  const bool whole = work.mode == Mode::kUnary || work.mode == Mode::kBatch;
  if (whole) {
    const double bytes = 1.0 * *work.batch_size * plan.input.bytes();
    ABSL_RETURN_IF_ERROR(CheckMessage(work, bytes, max_message_bytes));
  }
  ABSL_RETURN_IF_ERROR(CheckMemory(work, plan));

  std::unique_ptr<Workload> workload(new Workload(work, plan.result_bytes()));
  std::random_device random;
  const std::string prefix =
      absl::StrCat("sumac-load-", absl::Hex(random(), absl::kZeroPad8), absl::Hex(random()), "-");
  for (int64_t i = 0; i < *work.inputs; ++i) {
    reference::Case problem = MakeInput(plan, work.reduction, i);
    Input& input = *workload->inputs_.emplace_back(std::make_unique<Input>());
    if (work.mode != Mode::kAccumulator) input.expected = reference::Solve(problem);
    if (work.mode == Mode::kShared) {
      ABSL_ASSIGN_OR_RETURN(
          input.region, OwnRegion::Create(shared_folder, std::max<int64_t>(plan.input.bytes(), 1)),
          _ << "use a smaller --shape, or fewer --inputs");
      std::ranges::copy(problem.data, input.region->bytes().begin());
    }
    input.data = SliceOwning(std::move(problem.data));
    input.stored_name = absl::StrCat(prefix, i);
  }
  workload->Serialize(std::clamp<int64_t>(max_message_bytes / 2, 1, kPieceBytes));
  if (whole) {
    const double bytes = workload->Messages(0)[0].Length();
    ABSL_RETURN_IF_ERROR(CheckMessage(work, bytes, max_message_bytes));
  }
  return workload;
}

void Workload::Serialize(int64_t piece_bytes) {
  v1::ReduceRequest question;
  ReductionToProto(work_.reduction, question);
  question.set_device(ToProto(work_.device));
  v1::Tensor spec;
  SpecToProto(work_.input, spec);
  const auto request = [&](const Parts& tensor) {
    return Join(Field(v1::ReduceRequest::kTensorFieldNumber, tensor), PartsOf(question));
  };
  std::vector<Parts> requests;
  for (const auto& input : inputs_) {
    requests.push_back(
        request(Join(PartsOf(spec), Field(v1::Tensor::kDataFieldNumber, {input->data}))));
  }

  for (int64_t i = 0; i < size(); ++i) {
    Input& input = *inputs_[i];
    const auto add = [&input](const Parts& parts) { input.messages.push_back(Message(parts)); };
    const auto add_pieces = [&](int field) {
      for (size_t at = 0; at < input.data.size(); at += piece_bytes) {
        add(Field(field,
                  {input.data.sub(at, std::min<size_t>(at + piece_bytes, input.data.size()))}));
      }
    };
    switch (work_.mode) {
      case Mode::kUnary:
        add(requests[i]);
        break;
      case Mode::kStream:
        add(Field(v1::ReduceStreamRequest::kRequestFieldNumber, request(PartsOf(spec))));
        add_pieces(v1::ReduceStreamRequest::kDataFieldNumber);
        break;
      case Mode::kBatch: {
        Parts batch;
        for (int64_t item = 0; item < *work_.batch_size; ++item) {
          batch = Join(std::move(batch), Field(v1::ReduceBatchRequest::kRequestsFieldNumber,
                                               requests[(i + item) % size()]));
        }
        add(batch);
        break;
      }
      case Mode::kShared: {
        v1::Tensor shared = spec;
        shared.mutable_shared()->set_region(input.region->name());
        add(request(PartsOf(shared)));
        break;
      }
      case Mode::kAccumulator:
        add_pieces(v1::ContributeRequest::kDataFieldNumber);
        break;
      case Mode::kFile: {
        v1::ReduceRequest of_file = question;
        of_file.mutable_file()->set_path(work_.file);
        of_file.mutable_file()->set_name(work_.name);
        add(PartsOf(of_file));
        break;
      }
      case Mode::kStored: {
        v1::ReduceRequest stored = question;
        stored.mutable_stored()->set_name(input.stored_name);
        add(PartsOf(stored));
        break;
      }
    }
  }
}

std::span<const grpc::ByteBuffer> Workload::Messages(int64_t input) const {
  return inputs_[input]->messages;
}

grpc::ByteBuffer Workload::NewContribution(int64_t input) const {
  v1::ContributeRequest head;
  head.mutable_accumulator()->set_name(StoredName(0));
  head.set_id(absl::StrCat(input, " ", contributions_++));
  head.set_weight(1);
  SpecToProto(work_.input, *head.add_tensors()->mutable_tensor());
  return Message(PartsOf(head));
}

absl::Status Workload::CheckTotal(std::span<const std::string> ids, Outcome outcome) const {
  std::vector<reference::Number> times(size());
  for (const std::string& id : ids) {
    size_t input = 0;
    if (!absl::SimpleAtoi(id.substr(0, id.find(' ')), &input) || input >= times.size()) {
      return absl::InternalError(
          absl::StrCat("it has counted the id '", id, "', which nobody sent"));
    }
    ++times[input];
  }
  // The inputs along a new first axis, which is reduced too.
  const auto rank = static_cast<int>(work_.input.shape.size());
  ABSL_ASSIGN_OR_RETURN(const auto reduced, ReducedAxes(rank, work_.reduction));
  reference::Case all = {.spec = work_.input, .reduction = work_.reduction};
  all.spec.shape.insert(all.spec.shape.begin(), size());
  all.reduction.axes = {0};
  for (int axis = 0; axis < rank; ++axis) {
    if (reduced[axis]) all.reduction.axes.push_back(axis + 1);
  }
  for (const auto& input : inputs_) {
    const auto bytes = std::as_bytes(std::span(input->data.begin(), input->data.size()));
    all.data.insert(all.data.end(), bytes.begin(), bytes.end());
  }
  Shape column(rank + 1, 1);
  column.front() = size();
  reference::Case weights = reference::Case::Of({DType::kFloat64, column}, times, {});
  all.operands[kWeights] = {std::move(weights.spec), std::move(weights.data)};
  return reference::Compare(reference::Solve(all), std::move(outcome));
}

const std::string& Workload::StoredName(int64_t input) const { return inputs_[input]->stored_name; }

TensorView Workload::View(int64_t input) const {
  const grpc::Slice& data = inputs_[input]->data;
  return {work_.input,
          std::make_shared<MemorySource>(std::as_bytes(std::span(data.begin(), data.size())))};
}

absl::Status Workload::Check(int64_t index, const v1::ReduceResponse& response) const {
  Input& input = *inputs_[index];
  if (input.Knows(response)) return absl::OkStatus();
  absl::StatusOr<Outcome> outcome = OutcomeFromProto(response);
  ABSL_RETURN_IF_ERROR(outcome.status());
  ABSL_RETURN_IF_ERROR(reference::Compare(input.expected, outcome));
  const std::lock_guard lock(input.adding);
  if (input.known_count < input.known.size() && !input.Knows(response)) {
    input.known[input.known_count] = std::move(outcome->results);
    ++input.known_count;
  }
  return absl::OkStatus();
}

}  // namespace sumac::load
