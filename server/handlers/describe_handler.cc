// DescribeFile. A file may name half a million tensors, so the reply is serialized as it is made,
// and is kept only while the budget has room for it.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/query/select.h"
#include "grpcpp/support/slice.h"
#include "proto/datasets.h"
#include "server/handlers/file_access.h"
#include "server/handlers/handlers.h"
#include "server/telemetry/log.h"

namespace sumac::server {
namespace {

constexpr int kTensorsInPiece = 256;
// A reply this small is sent even beyond the budget.
constexpr int64_t kSmallReply = 64 << 10;
// Any one file's reply fits in this, unless nearly all its tensors are unreadable.
constexpr int64_t kAlwaysAllowed = 128 << 20;

// The pieces of a message make up the whole when they follow each other.
struct Pieces {
  void Add(const v1::DescribeFileResponse& piece) {
    bytes += static_cast<int64_t>(slices.emplace_back(piece.SerializeAsString()).size());
  }

  std::vector<grpc::Slice> slices;
  int64_t bytes = 0;
};

class DescribeFileCall final : public CallOf<v1::DescribeFileRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::DescribeFileRequest& /*request*/) override {
    if (request_.has_tensor() && !request_.path().empty()) {
      return absl::InvalidArgumentError("path and tensor are both set; set one");
    }
    v1::FileTensor whole_file;
    whole_file.set_path(request_.path());
    const v1::FileTensor* const named = request_.has_tensor() ? &request_.tensor() : &whole_file;
    record().NoteInput(absl::StrCat("file ", named->path()));
    files_.Run(
        std::span(&named, 1),
        [this] { return request_.has_tensor() ? DescribeOne() : DescribeAll(); },
        [this](absl::StatusOr<Pieces> pieces) { return OnDescribed(std::move(pieces)); });
    return absl::OkStatus();
  }

  absl::StatusOr<Pieces> DescribeOne() {
    std::vector<std::string> warnings;
    ABSL_ASSIGN_OR_RETURN(const Joined joined, files_.Find(request_.tensor(), warnings));
    v1::DescribeFileResponse response;
    v1::FileTensorInfo& info = *response.add_tensors();
    info.set_name(request_.tensor().name());
    ABSL_RETURN_IF_ERROR(Describe(joined.block, joined.description.get(), info, response));
    response.mutable_warnings()->Assign(warnings.begin(), warnings.end());
    Pieces pieces;
    pieces.Add(response);
    return pieces;
  }

  absl::StatusOr<Pieces> DescribeAll() {
    ABSL_ASSIGN_OR_RETURN(TensorFile* const file, files_.Open(request_.path()));
    const int64_t most = std::clamp<int64_t>(runtime().budget.limit() / 2, kAlwaysAllowed, 1 << 30);
    Pieces pieces;
    v1::DescribeFileResponse piece;
    v1::DescribeFileResponse end;
    file->Visit([&](std::string_view name, const absl::StatusOr<FileTensor>& tensor) {
      v1::FileTensorInfo& info = *piece.add_tensors();
      info.set_name(name);
      const absl::Status described =
          tensor.ok() ? Describe(BlockOf(*tensor), tensor->description.get(), info, end)
                      : tensor.status();
      if (!described.ok()) info.set_unreadable_reason(Printable(described.message()));
      if (piece.tensors_size() == kTensorsInPiece) {
        pieces.Add(piece);
        piece.Clear();
      }
      return pieces.bytes <= most && files_.HasTime();
    });
    ABSL_RETURN_IF_ERROR(stop()->Check());
    if (pieces.bytes > most) {
      return absl::ResourceExhaustedError(absl::StrCat("the description of '", request_.path(),
                                                       "' has over ", most,
                                                       " bytes; name fewer files"));
    }
    for (const std::string& warning : file->warnings()) end.add_warnings(Printable(warning));
    pieces.Add(piece);
    pieces.Add(end);
    return pieces;
  }

  absl::Status Describe(const Block& block, const Description* description,
                        v1::FileTensorInfo& info, v1::DescribeFileResponse& response) const {
    ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, DecodedSpec(block));
    if (Withhold(block.spec.dtype, request_, response)) {
      info.set_unreadable_reason(
          absl::StrCat("the tensor has the dtype ", DTypeName(block.spec.dtype),
                       ", which is not in the request's known_dtypes; upgrade the client"));
      return absl::OkStatus();
    }
    info.set_dtype(ToProto(spec.dtype));
    info.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
    if (description != nullptr) DescriptionToProto(*description, info);
    if (HasDecoding(block)) info.set_stored_dtype(ToProto(block.spec.dtype));
    return absl::OkStatus();
  }

  absl::Status OnDescribed(absl::StatusOr<Pieces> pieces) {
    files_.Close();
    ABSL_RETURN_IF_ERROR(pieces.status());
    // A reply that is larger than the budget still goes out, though only two at a time.
    const int64_t more = std::min(pieces->bytes, runtime().budget.limit() / 2) - memory().bytes();
    if (more <= kSmallReply || memory().TryGrow(more)) {
      grpc::ByteBuffer reply(pieces->slices.data(), pieces->slices.size());
      return Reply(reply);
    }
    // Making it again costs less than keeping it for each call that waits.
    return Reserve(more, [this](absl::Status granted) {
      return granted.ok() ? OnRequest(request_) : granted;
    });
  }

  FileAccess files_{*this};
};

}  // namespace

std::shared_ptr<Call> NewDescribeFile(const CallSite& site) {
  return std::make_shared<DescribeFileCall>(site);
}

}  // namespace sumac::server
