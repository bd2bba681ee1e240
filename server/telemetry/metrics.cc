#include "server/telemetry/metrics.h"

#include <array>
#include <atomic>
#include <deque>
#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/ops/descriptor.h"
#include "core/plan/phase_names.h"
#include "prometheus/counter.h"
#include "prometheus/exposer.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "server/telemetry/process_use.h"

namespace sumac::server {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;

constexpr size_t kCodes = static_cast<size_t>(absl::StatusCode::kUnauthenticated) + 1;

Histogram& AddHistogram(Family<Histogram>& family, const prometheus::Labels& labels) {
  return family.Add(
      labels, Histogram::BucketBoundaries{1e-5, 2.5e-5, 5e-5,  1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3,
                                          5e-3, 0.01,   0.025, 0.05, 0.1,    0.25, 0.5,  1,
                                          2.5,  5,      10,    25,   50,     100});
}

// A series that appears when it is first used. Two threads may both add it, and get the same one.
template <typename Metric>
class Lazy {
 public:
  template <typename Add>
  Metric& Get(Add add) {
    Metric* metric = metric_.load(std::memory_order_acquire);
    if (metric == nullptr) {
      metric = &add();
      metric_.store(metric, std::memory_order_release);
    }
    return *metric;
  }

 private:
  std::atomic<Metric*> metric_ = nullptr;
};

class CountsByCode {
 public:
  CountsByCode(Family<Counter>& family, prometheus::Labels labels)
      : family_(family), labels_(std::move(labels)) {
    Of(absl::StatusCode::kOk);
  }

  Counter& Of(absl::StatusCode code) {
    return counts_.at(static_cast<size_t>(code)).Get([&]() -> Counter& {
      prometheus::Labels labels = labels_;
      labels["code"] = absl::StatusCodeToString(code);
      return family_.Add(labels);
    });
  }

 private:
  Family<Counter>& family_;
  const prometheus::Labels labels_;
  std::array<Lazy<Counter>, kCodes> counts_;
};

class Gauges final : public prometheus::Collectable {
 public:
  Gauges(std::string_view simd_target, std::function<Readings()> read)
      : simd_target_(simd_target), read_(std::move(read)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry registry;
    auto set = [&](const char* name, const char* help, int64_t value,
                   const prometheus::Labels& labels = {}) {
      prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(
          static_cast<double>(value));
    };
    auto count = [&](const char* name, const char* help, const auto& value,
                     const prometheus::Labels& labels = {}) {
      prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels).Increment(
          static_cast<double>(value));
    };
    const Readings now = read_();
    set("sumac_build_info", "Always 1; the labels name the build.", 1,
        {{"version", SUMAC_VERSION}, {"simd_target", simd_target_}});
    set("sumac_requests_in_flight", "Calls begun and not ended.", now.requests_in_flight);
    set("sumac_waiting_calls", "Calls that wait for memory.", now.waiting_calls);
    set("sumac_queued_jobs", "Reductions that wait for a device.", now.queued_jobs);
    set("sumac_memory_used_bytes", "Memory reserved from the budget.", now.memory_used_bytes);
    set("sumac_memory_limit_bytes", "The memory budget.", now.memory_limit_bytes);
    set("sumac_stored_bytes", "Stored tensors in host memory.", now.stored_bytes);
    set("sumac_store_limit_bytes", "The most that stored tensors may take of host memory.",
        now.store_limit_bytes);
    set("sumac_failed_reloads", "Changed certificates and token files that cannot be used.",
        now.failed_reloads);
    count("sumac_log_lines_dropped_total",
          "Lines of the log that nobody read in time, or that could not be written.",
          now.dropped_log_lines);
    const ProcessUse process = ReadProcessUse();
    count("process_cpu_seconds_total", "Processor time that the server has used.",
          process.cpu_seconds);
    set("process_resident_memory_bytes", "The server's resident size, with mapped files.",
        process.resident_bytes);
    set("process_open_fds", "File descriptors that the server has open.", process.open_descriptors);
    for (const auto& [mount, traffic] : now.mounts) {
      count("sumac_storage_bytes_total", "Bytes received from a remote mount.", traffic->bytes,
            {{"mount", mount}});
      for (size_t i = 0; i < traffic->requests.size(); ++i) {
        count("sumac_storage_requests_total", "Attempts to read from a remote mount.",
              traffic->requests[i], {{"mount", mount}, {"outcome", Traffic::kOutcomeNames[i]}});
      }
    }
    if (now.certificate_expiry != 0) {
      set("sumac_certificate_expiry_timestamp_seconds", "When the TLS certificate in use expires.",
          now.certificate_expiry);
    }
    for (const GpuInfo& gpu : now.gpus) {
      const prometheus::Labels labels = {{"gpu", absl::StrCat(gpu.index)}};
      set("sumac_gpu_up", "Whether a GPU is usable.", gpu.up ? 1 : 0, labels);
      set("sumac_gpu_stored_bytes", "Stored tensors on a GPU.", gpu.stored_bytes, labels);
    }
    return registry.Collect();
  }

 private:
  const std::string simd_target_;
  const std::function<Readings()> read_;
};

struct DeviceSeries {
  Lazy<Histogram> queue;
  // One for each op, and the last for several.
  std::array<Lazy<Histogram>, kKnownOps.size() + 1> compute;
  Lazy<Counter> input_bytes;
};

}  // namespace

class Metrics::Method {
 public:
  CountsByCode calls;
  Histogram& duration;

  Method(Family<Counter>& calls, Family<Histogram>& durations, const prometheus::Labels& labels)
      : calls(calls, labels), duration(AddHistogram(durations, labels)) {}
};

struct Metrics::Series {
  Family<Counter>& Counters(const char* name, const char* help) const {
    return prometheus::BuildCounter().Name(name).Help(help).Register(*registry);
  }
  Family<Histogram>& Histograms(const char* name, const char* help) const {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(*registry);
  }

  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  Family<Counter>& calls = Counters("sumac_requests_total", "Calls that have ended.");
  Family<Counter>& input_bytes =
      Counters("sumac_input_bytes_total", "Bytes of the elements that were reduced.");
  Family<Histogram>& durations =
      Histograms("sumac_request_duration_seconds", "From a call's headers to its end.");
  Family<Histogram>& queue = Histograms("sumac_queue_duration_seconds",
                                        "What a reduction waited for memory and a device.");
  Family<Histogram>& compute =
      Histograms("sumac_compute_duration_seconds", "From leaving the queue to finished results.");
  Family<Histogram>& phase_family =
      Histograms("sumac_phase_duration_seconds",
                 "What a call spent in one phase, if it spent any time there.");
  std::vector<Histogram*> phases;
  CountsByCode batch_items{Counters("sumac_batch_items_total", "Batch items that have ended."), {}};
  std::deque<Method> methods;
  DeviceSeries cpu;
  DeviceSeries cuda;
  std::shared_ptr<Gauges> gauges;
  // Last, so that its threads stop first.
  std::unique_ptr<prometheus::Exposer> exposer;
};

Metrics::Metrics(std::string_view simd_target, std::function<Readings()> read)
    : series_(std::make_unique<Series>()) {
  series_->gauges = std::make_shared<Gauges>(simd_target, std::move(read));
  // These start at 0, so that a rate over them sees the first reduction.
  series_->input_bytes.Add({{"device", "cpu"}});
  AddHistogram(series_->queue, {{"device", "cpu"}});
  for (const PhaseName& phase : kPhases) {
    series_->phases.push_back(
        &AddHistogram(series_->phase_family, {{"phase", std::string(phase.name)}}));
  }
}

Metrics::~Metrics() = default;

absl::StatusOr<int> Metrics::Serve(const std::string& address) {
  try {
    // The timeout keeps a silent client from holding one of the few threads, or the exit, for long.
    series_->exposer = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address, "num_threads", "4", "request_timeout_ms", "5000"});
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("cannot listen on --metrics-listen ", address,
                                               ": the port is taken, or the host is not ",
                                               "this machine; choose another, or port 0"));
  }
  series_->exposer->RegisterCollectable(series_->registry);
  series_->exposer->RegisterCollectable(series_->gauges);
  return series_->exposer->GetListeningPorts().front();
}

Metrics::Method& Metrics::AddMethod(const std::string& name) {
  return series_->methods.emplace_back(series_->calls, series_->durations,
                                       prometheus::Labels{{"method", name}});
}

void Metrics::CountCall(Method& method, absl::StatusCode code, double seconds,
                        const Phases& phases) {
  for (size_t i = 0; i < kPhases.size(); ++i) {
    if (const double spent = phases.*kPhases[i].seconds; spent > 0)
      series_->phases[i]->Observe(spent);
  }
  method.duration.Observe(seconds);
  method.calls.Of(code).Increment();
}

void Metrics::CountBatchItem(absl::StatusCode code) { series_->batch_items.Of(code).Increment(); }

void Metrics::CountReduction(const Outcome& outcome, std::optional<Op> op, int64_t input_bytes) {
  DeviceSeries& device = outcome.device == Device::kCuda ? series_->cuda : series_->cpu;
  auto labels = [&] {
    return prometheus::Labels{{"device", std::string(DeviceName(outcome.device))}};
  };
  device.queue.Get([&]() -> Histogram& { return AddHistogram(series_->queue, labels()); })
      .Observe(outcome.queue_seconds);
  device.compute[op ? static_cast<size_t>(*op) : kKnownOps.size()]
      .Get([&]() -> Histogram& {
        prometheus::Labels with_op = labels();
        with_op["op"] = op ? OpName(*op) : "multiple";
        return AddHistogram(series_->compute, with_op);
      })
      .Observe(outcome.compute_seconds);
  device.input_bytes.Get([&]() -> Counter& { return series_->input_bytes.Add(labels()); })
      .Increment(static_cast<double>(input_bytes));
}

}  // namespace sumac::server
