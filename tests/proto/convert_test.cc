// The conversion of enums, specs, reductions and outcomes, and the refusal of what is unknown.

#include "proto/convert.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "absl/strings/ascii.h"
#include "core/ops/descriptor.h"
#include "proto/known_fields.h"
#include "tests/proto/messages.h"

namespace sumac {
namespace {

using ::google::protobuf::Message;
using ::testing::ElementsAre;

TEST(Convert, EveryEnumValueMapsToTheOneOfItsName) {
  for (const Op op : kKnownOps) {
    EXPECT_EQ(v1::Op_Name(ToProto(op)), "OP_" + absl::AsciiStrToUpper(OpName(op)));
    EXPECT_EQ(OpFromProto(ToProto(op)).value(), op);
  }
  for (const DType dtype : kKnownDTypes) {
    EXPECT_EQ(v1::Dtype_Name(ToProto(dtype)), "DTYPE_" + absl::AsciiStrToUpper(DTypeName(dtype)));
    EXPECT_EQ(DTypeFromProto(ToProto(dtype), "dtype").value(), dtype);
  }
  EXPECT_EQ(v1::Op_descriptor()->value_count(), kKnownOps.size() + 1);
  EXPECT_EQ(v1::Dtype_descriptor()->value_count(), kKnownDTypes.size() + 1);
  EXPECT_EQ(DeviceFromProto(v1::DEVICE_UNSPECIFIED).value(), Device::kAny);
  EXPECT_EQ(DeviceFromProto(v1::DEVICE_CPU).value(), Device::kCpu);
  EXPECT_EQ(DeviceFromProto(v1::DEVICE_CUDA).value(), Device::kCuda);
}

TEST(Convert, UnknownAndUnspecifiedEnumValuesAreRefusedByName) {
  const auto reduction = [](const char* text) {
    return ReductionFromProto(FromText<v1::ReduceRequest>(text)).status();
  };
  EXPECT_THAT(reduction("ops: [1, 99]"), IsInvalid("ops has the unknown value 99"));
  EXPECT_THAT(reduction("ops: [0]"), IsInvalid("OP_UNSPECIFIED"));
  EXPECT_THAT(reduction("result_dtype: -4"), IsInvalid("result_dtype has the unknown value -4"));
  EXPECT_THAT(SpecFromProto(FromText<v1::Tensor>("dtype: 77")).status(), IsInvalid("dtype has"));
  EXPECT_THAT(SpecFromProto(v1::Tensor()).status(), IsInvalid("DTYPE_UNSPECIFIED"));
  EXPECT_THAT(DeviceFromProto(static_cast<v1::Device>(3)).status(), IsInvalid("device has"));
}

TEST(Convert, EveryFieldOfAReductionGoesThereAndBack) {
  const auto message = FromText<v1::ReduceRequest>(
      "ops: [OP_STD, OP_SUM] axes: [-1, 2] noop_with_empty_axes: true keep_dims: true "
      "skip_nan: true ddof: 3 result_dtype: DTYPE_BFLOAT16 "
      "result_quantization {scale: 0.5 zero_point: -3} slices {} slices {start: 0 stop: -1 step: "
      "0}");
  const Reduction reduction = ReductionFromProto(message).value();
  EXPECT_THAT(reduction.ops, ElementsAre(Op::kStd, Op::kSum));
  EXPECT_THAT(reduction.axes, ElementsAre(-1, 2));
  EXPECT_TRUE(reduction.noop_with_empty_axes && reduction.keep_dims && reduction.skip_nan);
  EXPECT_EQ(reduction.ddof, 3);
  EXPECT_EQ(reduction.result_dtype, DType::kBfloat16);
  EXPECT_EQ(reduction.result_quantization, (Quantization{0.5, -3}));
  const std::vector<Slice> slices = SlicesFromProto(message).value();
  EXPECT_THAT(slices, ElementsAre(Slice{}, Slice{0, -1, 0}));

  v1::ReduceRequest again;
  ReductionToProto(reduction, again);
  SlicesToProto(slices, *again.mutable_slices());
  EXPECT_EQ(again.SerializeAsString(), message.SerializeAsString());
}

TEST(Convert, SlicesOfASentTensorAreRefused) {
  EXPECT_THAT(SlicesFromProto(FromText<v1::ReduceRequest>("tensor {} slices {}")).status(),
              IsInvalid("slices"));
}

TEST(Convert, ASpecFromAMessageHasBeenChecked) {
  const auto spec = [](const char* text) { return SpecFromProto(FromText<v1::Tensor>(text)); };
  EXPECT_EQ(spec("dtype: DTYPE_INT8 shape: [2, 0] quantization {scale: 2 zero_point: 1}").value(),
            (TensorSpec{DType::kInt8, {2, 0}, Quantization{2, 1}}));
  EXPECT_THAT(spec("dtype: DTYPE_INT8 shape: [-2]").status(), IsInvalid("negative"));
  EXPECT_THAT(spec("dtype: DTYPE_INT8 quantization {}").status(), IsInvalid("scale"));
}

TEST(Convert, ElementsAreNotCopiedIntoOrOutOfAMessage) {
  Outcome outcome{.device = Device::kCuda, .queue_seconds = 1, .compute_seconds = 2};
  outcome.results.push_back({{DType::kUint8, {5000}}, Buffer::Allocate(5000).value()});
  std::ranges::fill(outcome.results[0].data.span(), std::byte{7});
  const void* address = outcome.results[0].data.data();

  v1::ReduceResponse message;
  OutcomeToProto(std::move(outcome), /*value_lists=*/false, message);
  const absl::Cord elements =
      ElementsFromProto(message.results(0), {DType::kUint8, {5000}}).value();
  EXPECT_EQ(static_cast<const void*>(elements.TryFlat().value().data()), address);
  EXPECT_EQ(message.results(0).uint_values_size(), 0);

  const Outcome back = OutcomeFromProto(message).value();
  EXPECT_EQ(back.results[0].spec, (TensorSpec{DType::kUint8, {5000}}));
  EXPECT_EQ(std::ranges::count(back.results[0].data.span(), std::byte{7}), 5000);
  EXPECT_EQ(std::tuple(back.device, back.queue_seconds, back.compute_seconds),
            std::tuple(Device::kCuda, 1.0, 2.0));
}

TEST(Convert, AResultOfTheWrongSizeIsRefused) {
  const auto message =
      FromText<v1::ReduceResponse>(R"(results {dtype: DTYPE_INT8 shape: [2] data: "abc"})");
  EXPECT_THAT(OutcomeFromProto(message).status(), IsInvalid("too many bytes"));
}

// Calls `check` once for each message at or under `message`, with an unknown field in that one.
void PlantEverywhere(Message& message, const std::string& path,
                     const std::function<void(const std::string&)>& check) {
  const auto* reflection = message.GetReflection();
  reflection->MutableUnknownFields(&message)->AddVarint(1234, 1);
  check(path);
  message.Clear();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const auto* field = message.GetDescriptor()->field(i);
    if (field->message_type() == nullptr) continue;
    Message* child = field->is_repeated() ? reflection->AddMessage(&message, field)
                                          : reflection->MutableMessage(&message, field);
    PlantEverywhere(*child, std::string(field->name()), check);
    message.Clear();
  }
}

template <class Request>
void ExpectUnknownFieldsRefused() {
  Request request;
  PlantEverywhere(request, "", [&](const std::string& path) {
    const absl::Status status = CheckKnownFields(request);
    EXPECT_THAT(status, IsInvalid("number 1234")) << request.GetTypeName() << " " << path;
    EXPECT_THAT(status, IsInvalid(path));
  });
  EXPECT_TRUE(CheckKnownFields(request).ok());
}

TEST(KnownFields, AnUnknownFieldIsRefusedInEveryNestedMessage) {
  ExpectUnknownFieldsRefused<v1::ReduceRequest>();
  ExpectUnknownFieldsRefused<v1::ReduceStreamRequest>();
  ExpectUnknownFieldsRefused<v1::PutTensorRequest>();
  ExpectUnknownFieldsRefused<v1::GetTensorRequest>();
  ExpectUnknownFieldsRefused<v1::DeleteTensorRequest>();
  ExpectUnknownFieldsRefused<v1::ListTensorsRequest>();
  ExpectUnknownFieldsRefused<v1::DescribeFileRequest>();
  ExpectUnknownFieldsRefused<v1::GetServerInfoRequest>();
}

TEST(KnownFields, AnItemsUnknownFieldDoesNotFailItsBatch) {
  v1::ReduceBatchRequest batch;
  batch.add_requests()->mutable_unknown_fields()->AddVarint(99, 1);
  EXPECT_TRUE(CheckKnownFields(batch).ok());
  batch.mutable_unknown_fields()->AddVarint(99, 1);
  EXPECT_THAT(CheckKnownFields(batch), IsInvalid("the batch"));
}

}  // namespace
}  // namespace sumac
