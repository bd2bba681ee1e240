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

Json RunJson(const Options& options, const Figures& figures) {
  const double reductions = figures.requests_per_second() * *options.batch_size;
  Json json = {
      {"requests", figures.counts.requests},
      {"errors", figures.counts.errors},
      {"wrong_answers", figures.wrong_answers()},
      {"error_rate", figures.counts.error_rate()},
      {"offered_rate", OrNull(figures.offered_rate)},
      {"requests_per_second", figures.requests_per_second()},
      {"reductions_per_second", reductions},
      {"bytes_per_second", reductions * options.input.bytes()},
      {"duration_seconds", figures.duration},
      {"elapsed_seconds", figures.elapsed},
      {"latency_seconds", TimesJson(figures.latency)},
      {"queue_seconds", TimesJson(figures.queue)},
      {"compute_seconds", TimesJson(figures.compute)},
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
    json["replicas"][address] = {{"requests", replica.counts.requests},
                                 {"errors", replica.counts.errors},
                                 {"wrong_answers", replica.counts.wrong},
                                 {"latency_seconds", TimesJson(replica.latency)}};
  }
  return json;
}

Json SettingsJson(const Report& report) {
  const Options& options = report.options;
  Json ops = Json::array();
  for (const Op op : options.reduction.ops) ops.push_back(OpName(op));
  return {{"target", report.target},
          {"ops", ops},
          {"dtype", DTypeName(options.input.dtype)},
          {"shape", std::vector(options.input.shape.begin(), options.input.shape.end())},
          {"axes", options.reduction.axes},
          {"device", DeviceName(options.device)},
          {"mode", kModeNames[static_cast<size_t>(options.mode)]},
          {"batch_size", *options.batch_size},
          {"inputs", *options.inputs},
          {"concurrency", OrNull(options.concurrency)},
          {"arrivals",
           options.rate ? Json(kArrivalsNames[static_cast<size_t>(options.arrivals)]) : Json()},
          {"connections", *options.connections},
          {"warmup_seconds", options.warmup.count()},
          {"timeout_seconds", options.timeout->count()}};
}

}  // namespace

std::string JsonReport(const Report& report) {
  Json json = RunJson(report.options, report.figures());
  json["interrupted"] = report.interrupted();
  json["failure"] = OrNull(report.failure);
  json["warnings"] = report.warnings;
  json["settings"] = SettingsJson(report);
  if (report.options.sweep) {
    Json runs = Json::array();
    for (const Figures& figures : report.runs) {
      Json run = RunJson(report.options, figures);
      run["failure"] = OrNull(Shortfall(report.options, figures));
      runs.push_back(std::move(run));
    }
    json["sweep"] = {{"highest_rate", OrNull(report.best_rate)}, {"runs", std::move(runs)}};
  }
  // A server's message may not be UTF-8.
  // In ASCII, since a server's messages are in it.
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace sumac::load
