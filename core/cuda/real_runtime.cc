// The Runtime of a real GPU: the only file that calls CUDA.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "core/cuda/runtime.h"

namespace sumac::cuda {
namespace {

// The pool keeps this share of the GPU's memory between jobs: mapping pages costs more than a job.
constexpr int64_t kKeptScratchShare = 16;
// Most waits are shorter than this, and waking a thread would add to each, so they do not sleep.
constexpr auto kPollTime = std::chrono::milliseconds(1);

cudaStream_t Native(Queue queue) { return reinterpret_cast<cudaStream_t>(queue); }
cudaEvent_t Native(Event event) { return reinterpret_cast<cudaEvent_t>(event); }

// CUDA's documentation says of each of these that the process must be started again.
constexpr std::array kStickyErrors = {cudaErrorMpsClientTerminated, cudaErrorIllegalAddress,
                                      cudaErrorLaunchTimeout,       cudaErrorAssert,
                                      cudaErrorHardwareStackError,  cudaErrorIllegalInstruction,
                                      cudaErrorMisalignedAddress,   cudaErrorInvalidAddressSpace,
                                      cudaErrorInvalidPc,           cudaErrorLaunchFailure,
                                      cudaErrorExternalDevice};

class RealRuntime final : public Runtime {
 public:
  using Runtime::Runtime;

  ~RealRuntime() override {
    if (pool_ != nullptr) Call("cudaMemPoolDestroy", cudaMemPoolDestroy, pool_).IgnoreError();
  }

  absl::Status Start(const cudaDeviceProp& device) {
    cudaFuncAttributes kernel = {};
    const auto load = [&] {
      const cudaError_t error = cudaFuncGetAttributes(&kernel, GatherKernel());
      if (error == cudaErrorNoKernelImageForDevice || error == cudaErrorInvalidDeviceFunction ||
          error == cudaErrorUnsupportedPtxVersion) {
        Fail(absl::StrCat("it has the architecture ", device.major, device.minor,
                          ", and this build has code for " SUMAC_CUDA_ARCHITECTURES
                          "; build with it in SUMAC_CUDA_ARCHITECTURES"))
            .IgnoreError();
      }
      return error;
    };
    ABSL_RETURN_IF_ERROR(Call("loading the kernels", load));
    if (!properties().has_pools) return absl::OkStatus();
    cudaMemPoolProps pool = {};
    pool.allocType = cudaMemAllocationTypePinned;
    pool.location = {cudaMemLocationTypeDevice, properties().index};
    ABSL_RETURN_IF_ERROR(Call("cudaMemPoolCreate", cudaMemPoolCreate, &pool_, &pool));
    uint64_t kept = properties().memory_bytes / kKeptScratchShare;
    return Call("cudaMemPoolSetAttribute", cudaMemPoolSetAttribute, pool_,
                cudaMemPoolAttrReleaseThreshold, &kept);
  }

  StateKernels KernelsFor(StateKind kind, DType dtype) const override {
    return KernelTable<DeviceEntry>::Find(kind, dtype);
  }
  Kernel GatherKernel() const override { return KernelTable<DeviceEntry>::Gather(); }
  SweepKernels KernelsOfSweep() const override { return KernelTable<DeviceEntry>::Sweep(); }

  absl::StatusOr<std::byte*> Allocate(MemoryKind kind, int64_t bytes, Queue queue) override {
    void* memory = nullptr;
    const auto allocate = [&] {
      if (kind == MemoryKind::kPinned) return cudaHostAlloc(&memory, bytes, cudaHostAllocMapped);
      if (kind == MemoryKind::kStore || pool_ == nullptr) return cudaMalloc(&memory, bytes);
      return cudaMallocFromPoolAsync(&memory, bytes, pool_, Native(queue));
    };
    const absl::Status status = Call("allocating", allocate);
    if (status.ok()) return static_cast<std::byte*>(memory);
    if (!absl::IsResourceExhausted(status)) return status;
    return absl::ResourceExhaustedError(absl::StrCat(status.message(), " ", bytes, " bytes"));
  }

  void Free(MemoryKind kind, std::byte* memory, Queue queue) override {
    const auto free = [&] {
      if (kind == MemoryKind::kStore) return cudaFree(memory);
      if (kind == MemoryKind::kPinned) return cudaFreeHost(memory);
      if (pool_ != nullptr) return cudaFreeAsync(memory, Native(queue));
      const cudaError_t idle = cudaStreamSynchronize(Native(queue));
      return idle == cudaSuccess ? cudaFree(memory) : idle;
    };
    Call("freeing", free).IgnoreError();
  }

  absl::StatusOr<Queue> CreateQueue() override {
    cudaStream_t stream = nullptr;
    ABSL_RETURN_IF_ERROR(
        Call("cudaStreamCreate", cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking));
    return reinterpret_cast<Queue>(stream);
  }
  void DestroyQueue(Queue queue) override {
    Call("cudaStreamDestroy", cudaStreamDestroy, Native(queue)).IgnoreError();
  }

  absl::StatusOr<Event> CreateEvent() override {
    cudaEvent_t event = nullptr;
    ABSL_RETURN_IF_ERROR(Call("cudaEventCreate", cudaEventCreateWithFlags, &event,
                              cudaEventBlockingSync | cudaEventDisableTiming));
    return reinterpret_cast<Event>(event);
  }
  void DestroyEvent(Event event) override {
    Call("cudaEventDestroy", cudaEventDestroy, Native(event)).IgnoreError();
  }

  absl::Status Copy(std::byte* to, const std::byte* from, int64_t bytes, Queue queue) override {
    return Call("cudaMemcpyAsync", cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault,
                Native(queue));
  }
  absl::Status Clear(std::byte* memory, int64_t bytes, Queue queue) override {
    return Call("cudaMemsetAsync", cudaMemsetAsync, memory, 0, bytes, Native(queue));
  }
  absl::Status Launch(Kernel kernel, const Grid& grid, const void* launch, Queue queue) override {
    std::array arguments = {const_cast<void*>(launch)};
    return Call("cudaLaunchKernel", cudaLaunchKernel, kernel, dim3(grid.blocks), dim3(grid.threads),
                arguments.data(), grid.shared_bytes, Native(queue));
  }
  absl::Status Record(Event event, Queue queue) override {
    return Call("cudaEventRecord", cudaEventRecord, Native(event), Native(queue));
  }
  absl::Status Hold(Queue queue, Event event) override {
    return Call("cudaStreamWaitEvent", cudaStreamWaitEvent, Native(queue), Native(event), 0);
  }

  absl::StatusOr<bool> Poll(Event event) override {
    cudaError_t state = cudaSuccess;
    ABSL_RETURN_IF_ERROR(Call("waiting for an event", [&] {
      const auto until = std::chrono::steady_clock::now() + kPollTime;
      while ((state = cudaEventQuery(Native(event))) == cudaErrorNotReady) {
        if (std::chrono::steady_clock::now() >= until) return cudaSuccess;
        std::this_thread::yield();
      }
      return state;
    }));
    return state == cudaSuccess;
  }
  absl::Status Wait(Event event) override {
    ABSL_ASSIGN_OR_RETURN(const bool done, Poll(event));
    if (done) return absl::OkStatus();
    return Call("waiting for an event", cudaEventSynchronize, Native(event));
  }
  absl::Status Wait(Queue queue) override {
    return Call("cudaStreamSynchronize", cudaStreamSynchronize, Native(queue));
  }
  absl::Status Fetch(std::byte* to, const std::byte* from, int64_t bytes) override {
    return Call("cudaMemcpy", cudaMemcpy, to, from, bytes, cudaMemcpyDeviceToHost);
  }

 private:
  // Any thread may call, so each call first chooses this GPU.
  template <class Function, class... Arguments>
  absl::Status Call(std::string_view what, Function function, Arguments... arguments) {
    cudaError_t error = cudaSetDevice(properties().index);
    if (error == cudaSuccess) error = function(arguments...);
    if (error == cudaSuccess) return absl::OkStatus();
    if (error == cudaErrorMemoryAllocation) {
      return absl::ResourceExhaustedError(
          absl::StrCat("GPU ", properties().index, " ran out of memory in ", what));
    }
    const std::string cause =
        absl::StrCat(what, " gave ", cudaGetErrorName(error), ", ", cudaGetErrorString(error));
    return std::ranges::count(kStickyErrors, error) != 0 ? FailAll(cause) : Fail(cause);
  }

  cudaMemPool_t pool_ = nullptr;
};

}  // namespace

absl::StatusOr<Runtimes> FindGpus() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (int driver = 0; error == cudaErrorInsufficientDriver) {
    cudaDriverGetVersion(&driver);
    return OldDriverError(driver, CUDART_VERSION);
  }
  if (error != cudaSuccess || count == 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("CUDA found no GPU: ", cudaGetErrorString(error)));
  }
  Runtimes runtimes;
  const auto of_all = std::make_shared<Fault>();
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp device = {};
    const cudaError_t unknown = cudaGetDeviceProperties(&device, index);
    auto runtime = std::make_unique<RealRuntime>(
        GpuProperties{index, device.name, static_cast<int64_t>(device.totalGlobalMem),
                      device.memoryPoolsSupported != 0},
        of_all);
    const absl::Status started = unknown == cudaSuccess
                                     ? runtime->Start(device)
                                     : runtime->Fail(cudaGetErrorString(unknown));
    if (!started.ok()) runtime->Fail(started.message()).IgnoreError();
    runtimes.push_back(std::move(runtime));
  }
  return runtimes;
}

}  // namespace sumac::cuda
