#include "server/store/tensor_store.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sumac::server {
namespace {

bool IsLive(const Stored& entry) { return !entry.expiry || Clock::now() < *entry.expiry; }

absl::Status NotFound(std::string_view name) {
  return absl::NotFoundError(absl::StrCat("no stored tensor has the name '", name,
                                          "'; it may have expired, or be on another replica"));
}

absl::Status AlreadyExists(std::string_view name) {
  return absl::AlreadyExistsError(
      absl::StrCat("a stored tensor or an accumulator already has the name '", name,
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

void TensorStore::Remove(Entries::const_iterator entry, Entries& removed) {
  if (const auto& expiry = entry->second->expiry) expiries_.erase({*expiry, entry->first});
  removed.insert(entries_.extract(entry));
}

TensorStore::Entries::const_iterator TensorStore::FindLive(Key key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() && IsLive(*found->second) ? found : entries_.end();
}

absl::StatusOr<std::shared_ptr<StoreRoom>> TensorStore::TakeRoom(const Caller& owner,
                                                                 StoredSize size) {
  Expire();
  const int64_t on_host = size.device == Device::kCuda ? 0 : size.bytes;
  const std::lock_guard lock(mutex_);
  std::atomic<int64_t>& owned = bytes_by_owner_[owner.name];
  if (!owner.name.empty() && size.bytes > owner.store_limit - owned) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the caller ", owner.name, " has used ", owned.load(), " of the ", owner.store_limit,
        " bytes of its store_limit, and this takes ", size.bytes, "; delete some"));
  }
  if (on_host > limit_ - bytes_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the store is full: this takes ", on_host, " bytes, and ", limit_ - bytes_,
                     " of ", limit_, " are free; delete tensors, or raise --store-limit"));
  }
  bytes_ += on_host;
  owned += size.bytes;
  return std::shared_ptr<StoreRoom>(new StoreRoom(budget_),
                                    [this, &owned, on_host, size](StoreRoom* room) {
                                      delete room;
                                      bytes_ -= on_host;
                                      owned -= size.bytes;
                                    });
}

absl::StatusOr<std::shared_ptr<Stored>> TensorStore::Begin(std::shared_ptr<const Caller> owner,
                                                           const std::string& name, StoredSize size,
                                                           bool overwrite) {
  if (name.empty() || name.size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("name has ", name.size(), " bytes; it must have from 1 to ", kMaxNameBytes));
  }
  const bool taken = Find(owner->space, name, "").ok();
  if (taken && !overwrite) return AlreadyExists(name);
  absl::StatusOr<std::shared_ptr<StoreRoom>> room = TakeRoom(*owner, size);
  if (!room.ok()) {
    return absl::ResourceExhaustedError(absl::StrCat(
        room.status().message(), taken ? ". The one that it replaces is kept until the end" : ""));
  }
  ++count_;
  std::shared_ptr<Stored> entry(
      new Stored{
          .owner = std::move(owner), .name = name, .room = *std::move(room), .device = size.device},
      [this](Stored* old) {
        delete old;
        --count_;
      });
  if (count_ <= max_count_) return entry;
  return absl::ResourceExhaustedError(
      absl::StrCat("the store is full: it holds ", max_count_,
                   " tensors; delete some, or raise --memory-limit"));
}

absl::Status TensorStore::Publish(const std::shared_ptr<Stored>& entry, Clock::duration ttl,
                                  bool overwrite) {
  entry->room->memory.Pin();
  const Key key = {entry->owner->space, entry->name};
  Entries replaced;
  const std::lock_guard lock(mutex_);
  if (!overwrite && FindLive(key) != entries_.end()) return AlreadyExists(entry->name);
  entry->version = absl::StrCat(absl::Hex(instance_, absl::kZeroPad16), "-", ++puts_);
  if (const auto old = entries_.find(key); old != entries_.end()) Remove(old, replaced);
  if (ttl != Clock::duration::zero()) {
    entry->expiry = Clock::now() + ttl;
    expiries_.emplace(*entry->expiry, key);
  }
  entries_.emplace(key, entry);
  return absl::OkStatus();
}

absl::StatusOr<TensorStore::Entries::const_iterator> TensorStore::FindVersion(
    Key key, std::string_view version) const {
  const auto found = FindLive(key);
  if (found == entries_.end()) return NotFound(key.second);
  if (!version.empty() && version != found->second->version) {
    return absl::FailedPreconditionError(
        absl::StrCat("version is '", version, "', but '", key.second, "' is now at version '",
                     found->second->version, "'; leave the version empty to take any"));
  }
  return found;
}

absl::StatusOr<std::shared_ptr<const Stored>> TensorStore::Find(std::string_view space,
                                                                std::string_view name,
                                                                std::string_view version) const {
  const std::lock_guard lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(const auto found, FindVersion({space, name}, version));
  return found->second;
}

absl::Status TensorStore::Delete(std::string_view space, std::string_view name,
                                 std::string_view version) {
  Entries deleted;
  const std::lock_guard lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(const auto found, FindVersion({space, name}, version));
  Remove(found, deleted);
  return absl::OkStatus();
}

std::vector<std::shared_ptr<const Stored>> TensorStore::List(std::string_view space,
                                                             Stored::Kind kind,
                                                             std::string_view after,
                                                             size_t count) const {
  std::vector<std::shared_ptr<const Stored>> page;
  const std::lock_guard lock(mutex_);
  for (auto it = entries_.upper_bound({space, after});
       it != entries_.end() && it->first.first == space && page.size() < count; ++it) {
    if (IsLive(*it->second) && it->second->kind() == kind) page.push_back(it->second);
  }
  return page;
}

void TensorStore::Expire() {
  Entries expired;
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  while (!expiries_.empty() && expiries_.begin()->first <= now) {
    Remove(entries_.find(expiries_.begin()->second), expired);
  }
}

}  // namespace sumac::server
