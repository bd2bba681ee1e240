#include "client/cli/survey.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/progress_bar.h"

namespace sumac::cli {
namespace {

// A batch is large enough that a distant server costs few round trips, and small enough to keep
// the progress bar moving.
constexpr size_t kBatchQuestions = 1024;
constexpr int64_t kBatchBytes = int64_t{256} << 20;

absl::StatusOr<std::vector<Tensor>> ResultsOf(const PreparedRequest& prepared,
                                              absl::StatusOr<Outcome> outcome) {
  ABSL_RETURN_IF_ERROR(outcome.status());
  ABSL_RETURN_IF_ERROR(prepared.Restore(*outcome));
  return std::move(outcome->results);
}

absl::Status AskBatch(const Client& client, const CallOptions& call,
                      std::span<const Question> questions) {
  std::vector<std::pair<const Question*, PreparedRequest>> asked;
  std::vector<Request> requests;
  for (const Question& question : questions) {
    absl::StatusOr<PreparedRequest> prepared = question.prepare();
    if (!prepared.ok()) {
      ABSL_RETURN_IF_ERROR(question.take(prepared.status()));
      continue;
    }
    requests.push_back(std::move(prepared->request));
    asked.emplace_back(&question, *std::move(prepared));
  }
  ABSL_ASSIGN_OR_RETURN(auto answers, client.ReduceBatch(requests, call));
  for (size_t i = 0; i < asked.size(); ++i) {
    const auto& [question, prepared] = asked[i];
    ABSL_RETURN_IF_ERROR(question->take(ResultsOf(prepared, std::move(answers[i]))));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Survey(const Client& client, const CallOptions& call, std::string_view verb,
                    std::span<const Question> questions) {
  int64_t total = 0;
  for (const Question& question : questions) total += question.bytes;
  ProgressBar bar;
  int64_t done = 0;
  while (!questions.empty()) {
    size_t count = 1;
    int64_t bytes = questions.front().bytes;
    while (count < std::min(questions.size(), kBatchQuestions) &&
           bytes + questions[count].bytes <= kBatchBytes) {
      bytes += questions[count++].bytes;
    }
    CallOptions followed = call;
    // Each stream of a batch reports from zero.
    followed.progress = [&, streamed = int64_t{0},
                         last = int64_t{0}](const Progress& progress) mutable {
      streamed += std::max<int64_t>(0, progress.sent - std::exchange(last, progress.sent));
      bar.Update(verb, done + std::min(streamed, bytes), total);
    };
    ABSL_RETURN_IF_ERROR(AskBatch(client, followed, questions.first(count)));
    questions = questions.subspan(count);
    done += bytes;
    bar.Update(verb, done, total);
  }
  return absl::OkStatus();
}

}  // namespace sumac::cli
