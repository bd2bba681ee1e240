#include "core/storage/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

namespace sumac {

// What the handler knows of a mapping. It can take no lock.
struct Mapping::Slot {
  std::atomic<bool> taken;
  // Odd while the range is being changed. The handler trusts a range only between two equal counts.
  std::atomic<uint64_t> changes;
  std::atomic<uintptr_t> begin;
  std::atomic<uintptr_t> end;
  std::atomic<bool> lost;
  std::atomic<int> protection;

  void Cover(uintptr_t new_begin, uintptr_t new_end) {
    ++changes;
    begin = new_begin;
    end = new_end;
    lost = false;
    ++changes;
  }
};

namespace {

// Over the files and regions that are cached, and few enough to search.
std::array<Mapping::Slot, 4096> slots;
struct sigaction previous_handler;
uintptr_t page_bytes;

bool Patch(std::byte* address) {
  const auto at = reinterpret_cast<uintptr_t>(address);
  for (Mapping::Slot& slot : slots) {
    const uint64_t changes = slot.changes;
    const uintptr_t end = slot.end;
    if (at < slot.begin || at >= end || changes % 2 == 1 || changes != slot.changes) continue;
    slot.lost = true;
    const uintptr_t within = at % page_bytes;
    return mmap(address - within, end - at + within, slot.protection,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  }
  return false;
}

void OnBusError(int signal, siginfo_t* info, void* /*context*/) {
  const int error = errno;
  const bool fault = info->si_code > 0;
  if (!fault || !Patch(static_cast<std::byte*>(info->si_addr))) {
    // Not ours. A fault is raised again by its instruction.
    sigaction(signal, &previous_handler, nullptr);
    if (!fault) raise(signal);
  }
  errno = error;
}

void InstallHandler() {
  page_bytes = sysconf(_SC_PAGESIZE);
  struct sigaction action{};
  action.sa_sigaction = OnBusError;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, &previous_handler);
}

}  // namespace

std::shared_ptr<const Mapping> Mapping::Create(int fd, int64_t size, bool writable) {
  static std::once_flag once;
  std::call_once(once, InstallHandler);
  auto* slot = std::ranges::find_if(slots, [](Slot& each) { return !each.taken.exchange(true); });
  if (slot == slots.end()) return nullptr;
  slot->protection = PROT_READ | (writable ? PROT_WRITE : 0);
  void* data = mmap(nullptr, size, slot->protection, MAP_SHARED, fd, 0);
  if (data == MAP_FAILED) {
    slot->taken = false;
    return nullptr;
  }
  slot->Cover(reinterpret_cast<uintptr_t>(data), reinterpret_cast<uintptr_t>(data) + size);
  return std::shared_ptr<const Mapping>(new Mapping(static_cast<std::byte*>(data), size, *slot));
}

Mapping::~Mapping() {
  slot_.Cover(0, 0);
  munmap(data_, size_);
  slot_.taken = false;
}

bool Mapping::lost() const { return slot_.lost; }

bool Mapping::InCore(int64_t offset) const {
  unsigned char state = 0;
  return mincore(data_ + offset / page_bytes * page_bytes, 1, &state) == 0 && (state & 1) != 0;
}

}  // namespace sumac
