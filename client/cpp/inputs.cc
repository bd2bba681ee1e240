#include "client/cpp/inputs.h"

#include "absl/status/status_macros.h"
#include "client/cpp/connection.h"
#include "proto/convert.h"
#include "proto/datasets.h"

namespace sumac {

absl::Status InputToProto(const StoredInput& stored, v1::StoredTensor& message) {
  ABSL_RETURN_IF_ERROR(CheckText("name", stored.name));
  ABSL_RETURN_IF_ERROR(CheckText("version", stored.version));
  message.set_name(stored.name);
  message.set_version(stored.version);
  return absl::OkStatus();
}

absl::Status InputToProto(const FileInput& file, v1::FileTensor& message) {
  ABSL_RETURN_IF_ERROR(CheckText("path", file.path));
  ABSL_RETURN_IF_ERROR(CheckText("name", file.name));
  message.set_path(file.path);
  message.set_name(file.name);
  message.set_raw(file.raw);
  for (const std::string& path : file.more_paths) {
    ABSL_RETURN_IF_ERROR(CheckText("path", path));
    message.add_more_paths(path);
  }
  message.set_axis(file.axis);
  message.set_stack(file.stack);
  return absl::OkStatus();
}

absl::Status InputToProto(const ServerElements& elements, v1::GetTensorRequest& message) {
  SlicesToProto(elements.slices, *message.mutable_slices());
  SetDecoding(elements.decoding, message);
  message.mutable_dropped_axes()->Assign(elements.dropped_axes.begin(),
                                         elements.dropped_axes.end());
  const auto* stored = std::get_if<StoredInput>(&elements.input);
  return stored != nullptr
             ? InputToProto(*stored, *message.mutable_stored())
             : InputToProto(std::get<FileInput>(elements.input), *message.mutable_file());
}

}  // namespace sumac
