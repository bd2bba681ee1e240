#include "server/handlers/inference_convert.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/tensor/number.h"
#include "proto/convert.h"

namespace sumac::server {
namespace {

using Contents = inference::InferTensorContents;
using Input = inference::ModelInferRequest::InferInputTensor;
using Parameter = inference::InferParameter;

struct Datatype {
  std::string_view name;
  DType dtype;
};

constexpr Datatype kDatatypes[] = {
    {"BOOL", DType::kBool},     {"INT8", DType::kInt8},     {"INT16", DType::kInt16},
    {"INT32", DType::kInt32},   {"INT64", DType::kInt64},   {"UINT8", DType::kUint8},
    {"UINT16", DType::kUint16}, {"UINT32", DType::kUint32}, {"UINT64", DType::kUint64},
    {"FP16", DType::kFloat16},  {"BF16", DType::kBfloat16}, {"FP32", DType::kFloat32},
    {"FP64", DType::kFloat64},
};

// Clients add these by themselves, for Triton's scheduler or for HTTP. They change no answer.
bool IsIgnored(std::string_view parameter) {
  return parameter == "priority" || parameter == "timeout" || parameter == "content_type" ||
         parameter.starts_with("triton_") || parameter.starts_with("binary_data");
}

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename Message>
absl::Status CheckNoUnknownField(const Message& message, std::string_view path) {
  if (message.unknown_fields().empty()) return absl::OkStatus();
  return Invalid(path, " has an unknown field, number ", message.unknown_fields().field(0).number(),
                 "; leave it out");
}

// Clients differ in the types that they give a parameter, so each is read from its text.
std::string TextOf(const Parameter& parameter) {
  if (parameter.has_bool_param()) return parameter.bool_param() ? "true" : "false";
  if (parameter.has_int64_param()) return absl::StrCat(parameter.int64_param());
  if (parameter.has_uint64_param()) return absl::StrCat(parameter.uint64_param());
  if (parameter.has_double_param()) return NumberText(parameter.double_param());
  return parameter.string_param();
}

// For an input or an output. Gives the shared memory that its parameters name, if they name any.
template <typename Message>
absl::StatusOr<std::optional<v1::SharedBytes>> ReadTensor(const Message& tensor,
                                                          std::string_view path,
                                                          std::string_view name,
                                                          RegionFinder find_region) {
  ABSL_RETURN_IF_ERROR(CheckNoUnknownField(tensor, path));
  if (tensor.name() != name) {
    return Invalid(path, ".name is '", tensor.name(), "'; it must be '", name, "'");
  }
  std::optional<std::string> region;
  std::optional<int64_t> size;
  std::optional<int64_t> offset;
  for (const auto& [parameter, value] : tensor.parameters()) {
    if (parameter == "shared_memory_region") {
      region = TextOf(value);
    } else if (parameter == "shared_memory_byte_size" || parameter == "shared_memory_offset") {
      int64_t& number = (parameter.ends_with("size") ? size : offset).emplace();
      if (absl::SimpleAtoi(TextOf(value), &number) && number >= 0) continue;
      return Invalid(path, " has the ", parameter, " '", TextOf(value), "'; use 0 or more");
    } else if (!IsIgnored(parameter)) {
      return Invalid(path, ".parameters has '", parameter,
                     "', but a tensor takes only those of shared memory; set the request's");
    }
  }
  if (!region && !size && !offset) return std::nullopt;
  if (!region || !size) {
    return Invalid(path, " needs both shared_memory_region and shared_memory_byte_size");
  }
  ABSL_ASSIGN_OR_RETURN(const NamedRegion named, find_region(*region));
  if (offset.value_or(0) > named.size - *size) {
    return Invalid(path, " takes ", *size, " bytes from offset ", offset.value_or(0), ", but '",
                   *region, "' is registered with ", named.size);
  }
  v1::SharedBytes bytes;
  bytes.set_region(named.region());
  bytes.set_offset(named.offset + offset.value_or(0));
  bytes.set_size(*size);
  return bytes;
}

absl::StatusOr<DType> ParseDatatype(std::string_view name) {
  const auto* found = std::ranges::find(kDatatypes, name, &Datatype::name);
  if (found != std::end(kDatatypes)) return found->dtype;
  const auto append = [](std::string* out, const Datatype& type) { out->append(type.name); };
  return Invalid("inputs[0].datatype is '", name, "'; it must be one of ",
                 absl::StrJoin(kDatatypes, ", ", append));
}

// `Wide` is the kind of Number that holds a `T`.
template <typename Wide, typename T>
absl::StatusOr<Buffer> ReadList(const google::protobuf::RepeatedField<T>& list,
                                std::string_view field, const TensorSpec& spec, int64_t in_all) {
  const int64_t size = SizeOf(spec.dtype);
  if (in_all != list.size()) {
    return Invalid("inputs[0].contents must have the elements of ", DatatypeName(spec.dtype),
                   " in ", field, ", and no other list");
  }
  if (list.size() != spec.bytes() / size) {
    return Invalid("inputs[0].contents.", field, " has ", list.size(), " elements, where shape ",
                   ShapeText(spec.shape), " needs ", spec.bytes() / size);
  }
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(spec.bytes()));
  if (size == sizeof(T)) {
    std::memcpy(buffer.data(), list.data(), buffer.size());
    return buffer;
  }
  for (int i = 0; i < list.size(); ++i) {
    const absl::Status stored =
        StoreNumber(static_cast<Wide>(list[i]), spec.dtype, buffer.data() + i * size);
    if (!stored.ok())
      return Invalid("inputs[0].contents.", field, "[", i, "] is ", stored.message());
  }
  return buffer;
}

int64_t CountElements(const Contents& in) {
  return int64_t{in.bool_contents_size()} + in.int_contents_size() + in.int64_contents_size() +
         in.uint_contents_size() + in.uint64_contents_size() + in.fp32_contents_size() +
         in.fp64_contents_size() + in.bytes_contents_size();
}

absl::StatusOr<Buffer> ReadContents(const Contents& in, const TensorSpec& spec) {
  const int64_t all = CountElements(in);
  switch (spec.dtype) {
    case DType::kBool:
      return ReadList<int64_t>(in.bool_contents(), "bool_contents", spec, all);
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
      return ReadList<int64_t>(in.int_contents(), "int_contents", spec, all);
    case DType::kInt64:
      return ReadList<int64_t>(in.int64_contents(), "int64_contents", spec, all);
    case DType::kUint8:
    case DType::kUint16:
    case DType::kUint32:
      return ReadList<uint64_t>(in.uint_contents(), "uint_contents", spec, all);
    case DType::kUint64:
      return ReadList<uint64_t>(in.uint64_contents(), "uint64_contents", spec, all);
    case DType::kFloat32:
      return ReadList<double>(in.fp32_contents(), "fp32_contents", spec, all);
    case DType::kFloat64:
      return ReadList<double>(in.fp64_contents(), "fp64_contents", spec, all);
    default:
      return Invalid("inputs[0].contents has no list for ", DatatypeName(spec.dtype),
                     "; send the elements in raw_input_contents");
  }
}

absl::Status ReadInput(const inference::CordInferRequest& request, RegionFinder find_region,
                       v1::Tensor& tensor) {
  if (request.inputs_size() != 1) {
    return Invalid("inputs has ", request.inputs_size(), " entries; send one, named '", kInputName,
                   "'");
  }
  const Input& input = request.inputs(0);
  ABSL_ASSIGN_OR_RETURN(const auto shared, ReadTensor(input, "inputs[0]", kInputName, find_region));
  ABSL_RETURN_IF_ERROR(CheckNoUnknownField(input.contents(), "inputs[0].contents"));
  TensorSpec spec{.shape = {input.shape().begin(), input.shape().end()}};
  ABSL_ASSIGN_OR_RETURN(spec.dtype, ParseDatatype(input.datatype()));
  ABSL_RETURN_IF_ERROR(CheckSpec(spec)).SetPrepend() << "inputs[0]: ";
  SpecToProto(spec, tensor);
  if (shared) {
    if (CountElements(input.contents()) > 0 || !request.raw_input_contents().empty()) {
      return Invalid("inputs[0] is in shared memory, and has other elements too; give one kind");
    }
    ABSL_RETURN_IF_ERROR(CheckByteCount(spec, shared->size())).SetPrepend()
        << "shared_memory_byte_size: ";
    tensor.mutable_shared()->set_region(shared->region());
    tensor.mutable_shared()->set_offset(shared->offset());
    return absl::OkStatus();
  }
  if (CountElements(input.contents()) == 0) {
    const absl::Cord& raw = request.raw_input_contents();
    tensor.set_data(raw);
    ABSL_RETURN_IF_ERROR(CheckByteCount(spec, static_cast<int64_t>(raw.size()))).SetPrepend()
        << "raw_input_contents: ";
    return absl::OkStatus();
  }
  if (request.has_raw_input_contents()) {
    return Invalid("both inputs[0].contents and raw_input_contents are set; use one of them");
  }
  ABSL_ASSIGN_OR_RETURN(Buffer elements, ReadContents(input.contents(), spec));
  tensor.set_data(ToCord(std::move(elements)));
  return absl::OkStatus();
}

absl::Status ReadParameter(std::string_view name, const Parameter& parameter,
                           v1::ReduceRequest& request) {
  const std::string text = TextOf(parameter);
  const auto refuse = [&](std::string_view form) {
    return Invalid("the parameter ", name, " is '", text, "'; it must be ", form);
  };
  if (name == "axes") {
    for (const std::string_view item : absl::StrSplit(text, ',')) {
      if (request.axes_size() == 2 * kMaxRank) return refuse("a shorter list");
      if (!absl::SimpleAtoi(item, request.mutable_axes()->Add())) {
        return refuse("an integer or a string such as '0,-1'; leave it out to reduce all axes");
      }
    }
  } else if (name == "keep_dims" || name == "skip_nan") {
    bool value = false;
    if (!absl::SimpleAtob(text, &value)) return refuse("true or false");
    name == "keep_dims" ? request.set_keep_dims(value) : request.set_skip_nan(value);
  } else if (name == "ddof") {
    decltype(request.ddof()) value = 0;
    if (!absl::SimpleAtoi(text, &value)) return refuse("an integer");
    request.set_ddof(value);
  } else if (!IsIgnored(name)) {
    return Invalid("the parameter '", name,
                   "' is unknown; there are axes, keep_dims, skip_nan and ddof");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Op> FindModel(std::string_view name, std::string_view version) {
  const absl::StatusOr<Op> op = ParseOp(name);
  if (!op.ok()) {
    return absl::NotFoundError(
        absl::StrCat("a model is named after an op: ", op.status().message()));
  }
  if (version.empty() || version == kModelVersion) return op;
  return absl::NotFoundError(absl::StrCat("the model ", name, " has no version '", version,
                                          "'; ask for ", kModelVersion, ", or for none"));
}

std::string_view DatatypeName(DType dtype) {
  const auto* found = std::ranges::find(kDatatypes, dtype, &Datatype::dtype);
  return found == std::end(kDatatypes) ? "" : found->name;
}

absl::StatusOr<v1::ReduceRequest> ToReduceRequest(const inference::CordInferRequest& request,
                                                  RegionFinder find_region) {
  v1::ReduceRequest reduce;
  ABSL_RETURN_IF_ERROR(CheckNoUnknownField(request, "the request"));
  ABSL_ASSIGN_OR_RETURN(const Op op, FindModel(request.model_name(), request.model_version()));
  reduce.add_ops(ToProto(op));
  for (const auto& [name, parameter] : request.parameters()) {
    ABSL_RETURN_IF_ERROR(ReadParameter(name, parameter, reduce));
  }
  if (request.outputs_size() > 1) {
    return Invalid("outputs has ", request.outputs_size(), " entries; there is only '", kOutputName,
                   "'");
  }
  for (const auto& output : request.outputs()) {
    ABSL_ASSIGN_OR_RETURN(const auto shared,
                          ReadTensor(output, "outputs[0]", kOutputName, find_region));
    if (shared) *reduce.mutable_output() = *shared;
  }
  ABSL_RETURN_IF_ERROR(ReadInput(request, find_region, *reduce.mutable_tensor()));
  return reduce;
}

inference::CordInferResponse ToInferResponse(const inference::CordInferRequest& request,
                                             Tensor result) {
  inference::CordInferResponse response;
  response.set_model_name(request.model_name());
  response.set_model_version(kModelVersion);
  response.set_id(request.id());
  auto& output = *response.add_outputs();
  output.set_name(kOutputName);
  output.set_datatype(DatatypeName(result.spec.dtype));
  output.mutable_shape()->Assign(result.spec.shape.begin(), result.spec.shape.end());
  for (const auto& asked : request.outputs()) {
    for (const auto& [name, value] : asked.parameters()) {
      if (name.starts_with("shared_memory_")) (*output.mutable_parameters())[name] = value;
    }
  }
  response.set_raw_output_contents(ToCord(std::move(result.data)));
  return response;
}

}  // namespace sumac::server
