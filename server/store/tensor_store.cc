#include "server/store/tensor_store.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac::server {
namespace {

bool IsLive(const StoredTensor& tensor) { return !tensor.expiry || Clock::now() < *tensor.expiry; }

absl::Status NotFound(std::string_view name) {
  return absl::NotFoundError(absl::StrCat("no stored tensor has the name '", name,
                                          "'; it may have expired, or be on another replica"));
}

absl::Status AlreadyExists(std::string_view name) {
  return absl::AlreadyExistsError(absl::StrCat("a stored tensor already has the name '", name,
                                               "'; set overwrite to replace it"));
}

uint64_t RandomBits() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>()(random);
}

}  // namespace

TensorStore::TensorStore(MemoryBudget& budget, int64_t limit)
    : budget_(budget),
      limit_(limit),
      max_count_(std::max<int64_t>(budget.limit() / (32 << 10), 4096)),
      instance_(RandomBits()) {}

void TensorStore::Remove(Tensors::const_iterator tensor, Tensors& removed) {
  if (const auto& expiry = tensor->second->expiry) expiries_.erase({*expiry, tensor->first});
  removed.insert(tensors_.extract(tensor));
}

TensorStore::Tensors::const_iterator TensorStore::FindLive(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found != tensors_.end() && IsLive(*found->second) ? found : tensors_.end();
}

absl::StatusOr<std::shared_ptr<StoredTensor>> TensorStore::Begin(const std::string& name,
                                                                 const TensorSpec& spec,
                                                                 Device device, bool overwrite) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("name has ", name.size(), " bytes; it must have from 1 to ", kMaxNameBytes));
  }
  Expire();
  const int64_t bytes = device == Device::kCuda ? 0 : spec.bytes();
  {
    const std::lock_guard lock(mutex_);
    const bool taken = FindLive(name) != tensors_.end();
    if (taken && !overwrite) return AlreadyExists(name);
    if (bytes > limit_ - bytes_) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the store is full: the tensor has ", bytes, " bytes, and ", limit_ - bytes_, " of ",
          limit_, " are free", taken ? " while the one that it replaces is kept" : "",
          "; delete tensors, or raise --store-limit"));
    }
    if (count_ >= max_count_) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the store is full: it holds ", max_count_,
                       " tensors; delete some, or raise --memory-limit"));
    }
    bytes_ += bytes;
    ++count_;
  }
  std::shared_ptr<StoredTensor> tensor(new StoredTensor(budget_), [this, bytes](StoredTensor* old) {
    delete old;
    bytes_ -= bytes;
    --count_;
  });
  tensor->name = name;
  tensor->spec = spec;
  tensor->device = device;
  return tensor;
}

absl::Status TensorStore::Publish(const std::shared_ptr<StoredTensor>& tensor, Clock::duration ttl,
                                  bool overwrite) {
  tensor->memory.Pin();
  Tensors replaced;
  const std::lock_guard lock(mutex_);
  if (!overwrite && FindLive(tensor->name) != tensors_.end()) return AlreadyExists(tensor->name);
  tensor->version = absl::StrCat(absl::Hex(instance_, absl::kZeroPad16), "-", ++puts_);
  if (const auto old = tensors_.find(tensor->name); old != tensors_.end()) Remove(old, replaced);
  if (ttl != Clock::duration::zero()) {
    tensor->expiry = Clock::now() + ttl;
    expiries_.emplace(*tensor->expiry, tensor->name);
  }
  tensors_.emplace(tensor->name, tensor);
  return absl::OkStatus();
}

absl::StatusOr<TensorStore::Tensors::const_iterator> TensorStore::FindVersion(
    std::string_view name, std::string_view version) const {
  const auto found = FindLive(name);
  if (found == tensors_.end()) return NotFound(name);
  if (!version.empty() && version != found->second->version) {
    return absl::FailedPreconditionError(
        absl::StrCat("version is '", version, "', but '", name, "' is now at version '",
                     found->second->version, "'; leave the version empty to take any"));
  }
  return found;
}

absl::StatusOr<std::shared_ptr<const StoredTensor>> TensorStore::Find(
    std::string_view name, std::string_view version) const {
  const std::lock_guard lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(const auto found, FindVersion(name, version));
  return found->second;
}

absl::Status TensorStore::Delete(std::string_view name, std::string_view version) {
  Tensors deleted;
  const std::lock_guard lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(const auto found, FindVersion(name, version));
  Remove(found, deleted);
  return absl::OkStatus();
}

std::vector<std::shared_ptr<const StoredTensor>> TensorStore::List(std::string_view after,
                                                                   size_t count) const {
  std::vector<std::shared_ptr<const StoredTensor>> page;
  const std::lock_guard lock(mutex_);
  for (auto it = tensors_.upper_bound(after); it != tensors_.end() && page.size() < count; ++it) {
    if (IsLive(*it->second)) page.push_back(it->second);
  }
  return page;
}

void TensorStore::Expire() {
  Tensors expired;
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  while (!expiries_.empty() && expiries_.begin()->first <= now) {
    Remove(tensors_.find(expiries_.begin()->second), expired);
  }
}

}  // namespace sumac::server
