// PutTensor, DeleteTensor and ListTensors.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "proto/convert.h"
#include "proto/datasets.h"
#include "server/handlers/handlers.h"
#include "server/handlers/job_runner.h"
#include "server/handlers/store_messages.h"
#include "server/transport/piece_reader.h"

namespace sumac::server {
namespace {

// With the longest names and shapes, a page stays under a client's usual 4 MiB.
constexpr int kMaxPageSize = 1000;
// Copying more than this has no place on one of gRPC's threads.
constexpr size_t kInlineCopyBytes = 2 << 20;

class PutTensorCall final : public CallOf<v1::PutTensorRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::PutTensorRequest& message) override {
    if (!pieces_) return Open(message);
    ABSL_ASSIGN_OR_RETURN(Piece piece, source_.TakeFrom(message));
    return pieces_->Take(std::move(piece));
  }

  absl::Status Open(const v1::PutTensorRequest& message) {
    if (message.has_tensor() == message.has_source()) {
      return absl::InvalidArgumentError(
          "the first message must have name and tensor, or name and source");
    }
    record().NoteInput(absl::StrCat("stored ", message.name()));
    ABSL_ASSIGN_OR_RETURN(ttl_, TtlFromSeconds(message.ttl_seconds()));
    overwrite_ = message.overwrite();
    if (message.has_shared_data()) {
      return absl::InvalidArgumentError("shared_data is for the messages after the first");
    }
    if (message.has_source()) return Load(message);
    ABSL_ASSIGN_OR_RETURN(const TensorSpec spec, SpecFromProto(message.tensor()));
    const std::optional<Decoding> decoding = DecodingIn(message);
    if (decoding) {
      ABSL_RETURN_IF_ERROR(Decoder::Of(spec, *decoding).status());
    }
    if (message.tensor().has_shared()) return Load(message);
    absl::Cord first;
    if (HasElements(message.tensor())) {
      ABSL_ASSIGN_OR_RETURN(first, ElementsFromProto(message.tensor(), spec));
    }
    first.Append(message.data());

    ABSL_RETURN_IF_ERROR(BeginTensor(spec));
    tensor_->decoding = decoding;
    request_.Clear();
    pieces_.emplace(*this, spec, std::bind_front(&PutTensorCall::Copy, this));
    const int64_t host_bytes = upload_ != nullptr ? 0 : spec.bytes();
    return Reserve(host_bytes, [this, host_bytes, first](absl::Status granted) -> absl::Status {
      ABSL_RETURN_IF_ERROR(granted);
      memory().reservation().MoveTo(tensor_->room->memory, host_bytes);
      return Receive(first);
    });
  }

  absl::Status BeginTensor(const TensorSpec& spec) {
    ABSL_ASSIGN_OR_RETURN(const Device device, DeviceFromProto(request_.device()));
    const bool on_gpu = device == Device::kCuda;
    ABSL_ASSIGN_OR_RETURN(
        tensor_,
        grant().Begin(request_.name(), {spec.bytes(), on_gpu ? device : Device::kCpu}, overwrite_));
    tensor_->spec = spec;
    record().NoteSpec(spec);
    if (on_gpu) {
      ABSL_ASSIGN_OR_RETURN(upload_, runtime().engine->OpenGpuUpload(spec));
    }
    return absl::OkStatus();
  }

  absl::Status Load(const v1::PutTensorRequest& message) {
    if (!message.data().empty() || (message.has_source() && message.has_decoding())) {
      return absl::InvalidArgumentError(message.has_source()
                                            ? "source takes no data, and has a decoding of its own"
                                            : "tensor is shared, and so takes no data");
    }
    if (message.source().has_output()) {
      return absl::InvalidArgumentError("source.output is for GetTensor; leave it out");
    }
    loader_.emplace(*this, std::bind_front(&PutTensorCall::OnLoaded, this));
    const auto begin = std::bind_front(&PutTensorCall::BeginTensor, this);
    return message.has_source() ? loader_->RunCopy(message.source(), begin)
                                : loader_->RunCopy(message.tensor(), begin);
  }

  absl::Status OnLoaded(absl::StatusOr<Outcome> outcome) {
    loader_->CloseFile();
    if (!outcome.ok()) return outcome.status();
    tensor_->decoding = request_.has_source() ? loader_->decoding() : DecodingIn(request_);
    Buffer& elements = outcome->results.front().data;
    if (upload_ != nullptr) {
      // Its failure comes to Close too.
      upload_->Push(ToCord(std::move(elements)), [](const absl::Status&) {});
      return CloseUpload();
    }
    memory().reservation().MoveTo(tensor_->room->memory, elements.size());
    tensor_->source = std::make_shared<MemorySource>(std::move(elements));
    return Publish();
  }

  absl::Status Receive(absl::Cord first) {
    if (upload_ == nullptr) {
      ABSL_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(tensor_->spec.bytes()));
      next_ = buffer.data();
      tensor_->source = std::make_shared<MemorySource>(std::move(buffer));
    }
    if (!first.empty()) return pieces_->Take({std::move(first)});
    pieces_->Start();
    return absl::OkStatus();
  }

  // A stored tensor is copied out of its Cord: that would keep gRPC's buffers, and reduce slower.
  void Copy(absl::Cord piece, Stream::Folded copied) {
    if (upload_ != nullptr) return upload_->Push(std::move(piece), std::move(copied));
    std::byte* const to = std::exchange(next_, next_ + piece.size());
    if (piece.size() <= kInlineCopyBytes) {
      CopyCordTo(piece, to);
      return std::move(copied)(absl::OkStatus());
    }
    ++copies_;
    Offload(
        [tensor = tensor_, piece = std::move(piece), to]() mutable {
          CopyCordTo(std::exchange(piece, {}), to);
          return std::move(tensor);
        },
        [this, copied = std::move(copied)](const std::shared_ptr<Stored>&) mutable {
          std::move(copied)(absl::OkStatus());
          return --copies_ == 0 && complete_ ? Publish() : absl::OkStatus();
        });
  }

  absl::Status OnInputEnd() override {
    if (!pieces_) return Call::OnInputEnd();
    ABSL_RETURN_IF_ERROR(pieces_->CheckComplete());
    complete_ = true;
    if (upload_ == nullptr) return copies_ == 0 ? Publish() : absl::OkStatus();
    return CloseUpload();
  }

  absl::Status CloseUpload() {
    upload_->Close(Resume([this](absl::StatusOr<std::shared_ptr<const Source>> source) {
      if (!source.ok()) return source.status();
      tensor_->source = *std::move(source);
      return Publish();
    }));
    return absl::OkStatus();
  }

  absl::Status Publish() {
    ABSL_RETURN_IF_ERROR(source_.CheckIntact());
    ABSL_RETURN_IF_ERROR(grant().Publish(tensor_, ttl_, overwrite_));
    v1::PutTensorResponse response;
    Describe(*tensor_, *response.mutable_info());
    return Reply(response);
  }

  void OnEnd() override {
    upload_.reset();
    tensor_.reset();
  }

  Clock::duration ttl_{};
  bool overwrite_ = false;
  std::shared_ptr<Stored> tensor_;
  std::unique_ptr<GpuUpload> upload_;
  PieceSource source_{*this};
  // One of the two.
  std::optional<PieceReader> pieces_;
  std::optional<JobRunner> loader_;
  // In host memory: where the next piece goes, and how many are being copied by workers.
  std::byte* next_ = nullptr;
  int copies_ = 0;
  bool complete_ = false;
};

class DeleteTensorCall final : public CallOf<v1::DeleteTensorRequest> {
 public:
  using CallOf::CallOf;

 private:
  absl::Status OnRequest(v1::DeleteTensorRequest& request) override {
    record().NoteInput(absl::StrCat("stored ", request.name()));
    ABSL_RETURN_IF_ERROR(grant().Delete(request.name(), request.version()));
    return Reply(v1::DeleteTensorResponse());
  }
};

class ListTensorsCall final : public CallOf<v1::ListTensorsRequest> {
 public:
  using CallOf::CallOf;

 private:
  // A page's token stands for its last name, so puts and deletions never shift the pages.
  absl::Status OnRequest(v1::ListTensorsRequest& request) override {
    if (request.page_size() < 0) {
      return absl::InvalidArgumentError(absl::StrCat("page_size is ", request.page_size(),
                                                     "; it must be positive, or 0 for the most"));
    }
    std::string token;
    if (!request.page_token().empty() &&
        !(absl::WebSafeBase64Unescape(request.page_token(), &token) && token.starts_with('>'))) {
      return absl::InvalidArgumentError(absl::StrCat("page_token is '", request.page_token(),
                                                     "'; it must be a next_page_token, or empty"));
    }
    const size_t size =
        request.page_size() == 0 ? kMaxPageSize : std::min(request.page_size(), kMaxPageSize);
    const Stored::Kind kind = request.accumulators() ? Stored::kAccumulator : Stored::kTensor;
    std::vector<std::shared_ptr<const Stored>> page;
    if (request.name().empty()) {
      ABSL_ASSIGN_OR_RETURN(page, grant().List(kind, token.erase(0, 1), size + 1));
    } else if (auto found = request.accumulators() ? grant().FindAccumulator(request.name(), "")
                                                   : grant().FindTensor(request.name(), "");
               found.ok()) {
      page.push_back(*std::move(found));
    }
    v1::ListTensorsResponse response;
    if (page.size() > size) {
      page.pop_back();
      response.set_next_page_token(absl::WebSafeBase64Escape(">" + page.back()->name));
    }
    for (const auto& entry : page) {
      if (kind == Stored::kAccumulator) {
        Describe(*entry, *response.add_accumulators());
      } else if (!Withhold(entry->spec.dtype, request, response)) {
        Describe(*entry, *response.add_tensors());
      }
    }
    return Reply(response);
  }
};

}  // namespace

std::shared_ptr<Call> NewPutTensor(const CallSite& site) {
  return std::make_shared<PutTensorCall>(site);
}

std::shared_ptr<Call> NewDeleteTensor(const CallSite& site) {
  return std::make_shared<DeleteTensorCall>(site);
}

std::shared_ptr<Call> NewListTensors(const CallSite& site) {
  return std::make_shared<ListTensorsCall>(site);
}

}  // namespace sumac::server
