// ServerReflectionInfo. gRPC's own handler would pass by the token check and the memory budget, and
// would give a thread to each caller that stays silent.

#include <memory>
#include <string>

#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "reflection.pb.h"
#include "server/handlers/handlers.h"

namespace sumac::server {
namespace {

namespace reflection = grpc::reflection::v1;
using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using ReflectionRequest = reflection::ServerReflectionRequest;
using ReflectionReply = reflection::ServerReflectionResponse;

constexpr const char* kServices[] = {"grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection",
                                     "inference.GRPCInferenceService", "sumac.v1.ReducerService"};

// Adds the file, and then all that it imports.
void AddFile(const FileDescriptor& file, reflection::FileDescriptorResponse& files) {
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  file.CopyJsonNameTo(&description);
  files.add_file_descriptor_proto(description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddFile(*file.dependency(i), files);
}

// Gives whether the server has what was asked for. None of its messages has extensions.
bool Find(const ReflectionRequest& question, ReflectionReply& answer) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  if (question.has_list_services()) {
    for (const char* name : kServices) {
      answer.mutable_list_services_response()->add_service()->set_name(name);
    }
    return true;
  }
  if (const std::string& type = question.all_extension_numbers_of_type(); !type.empty()) {
    answer.mutable_all_extension_numbers_response()->set_base_type_name(type);
    return pool.FindMessageTypeByName(type) != nullptr;
  }
  const FileDescriptor* file =
      question.has_file_by_filename()
          ? pool.FindFileByName(question.file_by_filename())
          : pool.FindFileContainingSymbol(question.file_containing_symbol());
  if (file != nullptr) AddFile(*file, *answer.mutable_file_descriptor_response());
  return file != nullptr;
}

class ReflectionCall final : public Call {
 public:
  using Call::Call;

 private:
  google::protobuf::Message& inbox() override { return question_; }

  absl::Status OnMessage() override {
    ReflectionReply answer;
    if (!Find(question_, answer)) {
      answer.mutable_error_response()->set_error_code(grpc::NOT_FOUND);
      answer.mutable_error_response()->set_error_message(
          "the server has no such file, symbol or extension");
    }
    answer.set_valid_host(question_.host());
    answer.mutable_original_request()->Swap(&question_);
    return Send(answer);
  }

  absl::Status OnSent() override {
    memory().Release(memory().bytes());
    Read(Expect::kSmall);
    return absl::OkStatus();
  }

  absl::Status OnInputEnd() override { return Close(); }

  ReflectionRequest question_;
};

}  // namespace

std::shared_ptr<Call> NewServerReflectionInfo(const CallSite& site) {
  return std::make_shared<ReflectionCall>(site);
}

}  // namespace sumac::server
