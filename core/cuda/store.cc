#include "core/cuda/store.h"

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac::cuda {

absl::StatusOr<std::shared_ptr<StoredTensor>> Store::Reserve(int64_t bytes) {
  int64_t used = used_.load();
  do {
    if (bytes > limit_ - used) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the store of GPU ", runtime_.properties().index, " has no room for ", bytes,
          " bytes: it holds ", used, " of ", limit_, "; delete tensors, or store this on the CPU"));
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));
  return std::shared_ptr<StoredTensor>(new StoredTensor(*this, bytes));
}

StoredTensor::~StoredTensor() {
  memory_ = {};
  store_.used_ -= bytes_;
}

absl::Status StoredTensor::Allocate() {
  ABSL_ASSIGN_OR_RETURN(memory_, Memory::Allocate(store_.runtime_, MemoryKind::kStore, bytes_));
  return absl::OkStatus();
}

absl::Status StoredTensor::Read(int64_t offset, std::span<std::byte> out) const {
  ABSL_RETURN_IF_ERROR(store_.runtime_.fault());
  return store_.runtime_.Fetch(out.data(), data() + offset, std::ssize(out));
}

InputLocation FindStored(const Source& source, const Runtime& runtime) {
  if (source.gpu() != runtime.properties().index) return {};
  const auto* slice = dynamic_cast<const StridedSource*>(&source);
  const auto* stored =
      dynamic_cast<const StoredTensor*>(slice != nullptr ? slice->base().get() : &source);
  if (stored == nullptr) return {};
  return {stored->data(), slice != nullptr ? &slice->layout() : nullptr};
}

}  // namespace sumac::cuda
