// The figures for programs.

#include "client/load/reports.h"
#include "client/load/verdict.h"
#include "nlohmann/json.hpp"

namespace sumac::load {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

// With nothing to measure there is no figure: a 0 would pass every limit.
Json TimesJson(const Distribution& times) {
  Json json = {{"min", times.min}, {"mean", times.mean}, {"p50", times.p50}, {"p90", times.p90},
               {"p99", times.p99}, {"p999", times.p999}, {"max", times.max}};
  if (times.count > 0) return json;
  for (Json& figure : json) figure = nullptr;
  return json;
}

// Those of a run's percentiles that are only its slowest request.
Json UnsupportedJson(const Distribution& times) {
  Json names = Json::array();
  for (const auto& [name, percentile] :
       {std::pair{"p50", 50.0}, {"p90", 90}, {"p99", 99}, {"p999", 99.9}}) {
    if (!Supports(times.count, percentile)) names.push_back(name);
  }
  return names;
}

Json PartJson(const PartFigures& part) {
  return {{"requests", part.counts.requests},
          {"errors", part.counts.errors},
          {"wrong_answers", part.counts.wrong},
          {"latency_seconds", TimesJson(part.latency)}};
}

Json WorkJson(const Work& work) {
  Json ops = Json::array();
  for (const Op op : work.reduction.ops) ops.push_back(OpName(op));
  return {{"ops", ops},
          {"dtype", DTypeName(work.input.dtype)},
          {"shape", std::vector(work.input.shape.begin(), work.input.shape.end())},
          {"axes", work.reduction.axes},
          {"device", DeviceName(work.device)},
          {"mode", kModeNames[static_cast<size_t>(work.mode)]},
          {"batch_size", *work.batch_size},
          {"inputs", *work.inputs},
          {"file", OrNull(work.file)},
          {"share", work.share}};
}

Json RunJson(const Options& options, const Figures& figures) {
  Json json = {
      {"requests", figures.counts.requests},
      {"errors", figures.counts.errors},
      {"wrong_answers", figures.wrong_answers()},
      {"error_rate", figures.counts.error_rate()},
      {"offered_rate", OrNull(figures.offered_rate)},
      {"requests_per_second", figures.requests_per_second()},
      {"reductions_per_second", figures.reductions_per_second(options)},
      {"bytes_per_second", figures.bytes_per_second(options)},
      {"duration_seconds", figures.duration},
      {"elapsed_seconds", figures.elapsed},
      {"latency_seconds", TimesJson(figures.latency)},
      {"queue_seconds", TimesJson(figures.queue)},
      {"compute_seconds", TimesJson(figures.compute)},
      {"too_few_for", UnsupportedJson(figures.latency)},
      {"timeouts", figures.timeouts},
      {"phase_seconds", Json::object()},
      {"kinds", Json::array()},
      {"histogram", Json::array()},
      {"status_codes", Json::object()},
      {"error_messages", Json::object()},
      {"replicas", Json::object()},
      {"unreached", figures.unreached},
      {"tester",
       {{"bottleneck", OrNull(TesterLimit(figures))},
        {"lag_seconds", TimesJson(figures.send_lag)},
        {"held_back", figures.held_back},
        {"cores", figures.cores},
        {"cores_used", figures.cores_used},
        {"cores_awaited", figures.cores_awaited}}},
      {"interrupted", figures.interrupted},
  };
  for (const Distribution::Bin& bin : figures.latency.bins) {
    json["histogram"].push_back({{"up_to_seconds", bin.high}, {"requests", bin.count}});
  }
  for (const auto& [name, code] : figures.codes) {
    json["status_codes"][name] = code.requests;
    if (name != "OK") json["error_messages"][name] = code.first_message;
  }
  for (const auto& [address, replica] : figures.replicas) {
    json["replicas"][address] = PartJson(replica);
  }
  for (size_t i = 0; i < kPhases.size(); ++i) {
    json["phase_seconds"][kPhases[i].name] = TimesJson(figures.phases[i]);
  }
  for (size_t i = 0; i < options.mix.size(); ++i) {
    Json kind = WorkJson(options.mix[i]);
    kind.update(PartJson(figures.kinds.contains(i) ? figures.kinds.at(i) : PartFigures()));
    json["kinds"].push_back(std::move(kind));
  }
  return json;
}

Json SettingsJson(const Report& report) {
  const Options& options = report.options;
  Json json = {{"target", report.target}, {"command", options.command}};
  if (options.mix.size() == 1) json.update(WorkJson(options.mix.front()));
  json.update(
      Json{{"concurrency", OrNull(options.concurrency)},
           {"arrivals",
            options.rate ? Json(kArrivalsNames[static_cast<size_t>(options.arrivals)]) : Json()},
           {"connections", *options.connections},
           {"warmup_seconds", options.warmup.count()},
           {"timeout_seconds", options.timeout->count()}});
  return json;
}

}  // namespace

std::string JsonReport(const Report& report) {
  Json json = RunJson(report.options, report.figures());
  json["interrupted"] = report.interrupted();
  json["failure"] = OrNull(report.failure);
  json["warnings"] = report.warnings;
  json["settings"] = SettingsJson(report);
  json["servers"] = Json::object();
  for (const auto& [address, server] : report.servers) {
    json["servers"][address] = {{"version", server.version},
                                {"simd_target", server.simd_target},
                                {"threads", server.threads},
                                {"gpus", server.gpus},
                                {"memory_limit_bytes", server.memory_limit_bytes},
                                {"store_limit_bytes", server.store_limit_bytes},
                                {"max_message_bytes", server.max_message_bytes}};
  }
  if (report.options.sweep) {
    Json runs = Json::array();
    for (const Figures& figures : report.runs) {
      Json run = RunJson(report.options, figures);
      run["failure"] = OrNull(Shortfall(report.options, figures));
      runs.push_back(std::move(run));
    }
    json["sweep"] = {{"highest_rate", OrNull(report.best_rate)}, {"runs", std::move(runs)}};
  }
  // In ASCII, since a server's messages are in it, which may not even be UTF-8.
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace sumac::load
