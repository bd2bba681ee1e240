// The keys that sign S3 requests: from the environment, or from a credentials file.

#ifndef SUMAC_CORE_STORAGE_S3_KEYS_H_
#define SUMAC_CORE_STORAGE_S3_KEYS_H_

#include <mutex>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "core/backend/job.h"

namespace sumac {

// The variable's value, or an empty one.
std::string Environment(const char* name);

// Thread-safe. It never asks a metadata service.
class S3Keys {
 public:
  // All are empty for an anonymous caller.
  struct Keys {
    std::string id;
    std::string secret;
    std::string session_token;
  };

  // Reads the environment and the file. Fails if they give half a key, or name a file or a profile
  // that is not there.
  absl::Status Load();

  // Reads the file again once a second. While that fails, the last keys stay.
  Keys Get();

 private:
  absl::StatusOr<Keys> ReadFile() const;

  // Empty if the environment has the keys.
  std::string path_;
  std::string profile_;
  bool required_ = false;
  std::mutex mutex_;
  Keys keys_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point read_at_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sumac

#endif  // SUMAC_CORE_STORAGE_S3_KEYS_H_
