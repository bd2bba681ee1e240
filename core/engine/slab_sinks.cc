#include "core/engine/slab_sinks.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "core/cpu/ordered_fold.h"
#include "core/engine/slab_fold.h"
#include "core/tensor/box.h"

namespace sumac {
namespace {

// All slabs are one pile, and each is a run of the input.
class StreamSink final : public SlabSink {
 public:
  explicit StreamSink(std::unique_ptr<cpu::OrderedFold> fold) : fold_(std::move(fold)) {}

  absl::StatusOr<std::unique_ptr<SlabWork>> Begin(const Slab& /*slab*/,
                                                  std::span<const std::byte> values,
                                                  Buffer& /*pile*/) override {
    return std::make_unique<Work>(*this, values);
  }

  std::vector<Tensor> TakeResults() override { return fold_->TakeResults(); }

 private:
  class Work final : public SlabWork {
   public:
    Work(StreamSink& sink, std::span<const std::byte> values) : sink_(sink), values_(values) {
      needed_ = kComplete;
    }

    absl::Status Advance(int64_t allowed) override {
      if (allowed < needed_) return absl::OkStatus();
      const int64_t end = sink_.folded_ + std::ssize(values_);
      ABSL_ASSIGN_OR_RETURN(const bool more,
                            sink_.fold_->Advance(MemorySource(values_), sink_.folded_, end));
      if (more) return absl::OkStatus();
      sink_.folded_ = end;
      progress_ = kComplete;
      return absl::OkStatus();
    }

   private:
    StreamSink& sink_;
    std::span<const std::byte> values_;
  };

  std::unique_ptr<cpu::OrderedFold> fold_;
  int64_t folded_ = 0;
};

// Each slab is a pile of its own.
class CopySink final : public SlabSink {
 public:
  CopySink(Shape shape, Tensor result) : shape_(std::move(shape)) {
    results_.push_back(std::move(result));
  }

  absl::StatusOr<std::unique_ptr<SlabWork>> Begin(const Slab& slab,
                                                  std::span<const std::byte> values,
                                                  Buffer& /*pile*/) override {
    return std::make_unique<Work>(*this, slab.box, values);
  }

  std::vector<Tensor> TakeResults() override { return std::move(results_); }

 private:
  class Work final : public SlabWork {
   public:
    Work(CopySink& sink, const Box& box, std::span<const std::byte> values)
        : sink_(sink), box_(box), values_(values) {}

    absl::Status Advance(int64_t /*allowed*/) override {
      Tensor& result = sink_.results_.front();
      const int64_t size = SizeOf(result.spec.dtype);
      const int64_t end = std::min(progress_ + cpu::kTurnBytes / size, box_.elements());
      ForEachRun(box_, sink_.shape_, progress_, end,
                 [&](int64_t in_slab, int64_t in_whole, int64_t count) {
                   std::copy_n(&values_[in_slab * size], count * size,
                               result.data.data() + in_whole * size);
                 });
      progress_ = end == box_.elements() ? kComplete : end;
      return absl::OkStatus();
    }

   private:
    CopySink& sink_;
    const Box& box_;
    std::span<const std::byte> values_;
  };

  // With the axes that the result has dropped.
  Shape shape_;
  std::vector<Tensor> results_;
};

class HandingSink final : public SlabSink {
 public:
  explicit HandingSink(Take take) : take_(std::move(take)) {}

  absl::StatusOr<std::unique_ptr<SlabWork>> Begin(const Slab& slab,
                                                  std::span<const std::byte> values,
                                                  Buffer& /*pile*/) override {
    return std::make_unique<Work>(take_, slab, values);
  }

  std::vector<Tensor> TakeResults() override { return {}; }

 private:
  class Work final : public SlabWork {
   public:
    Work(const Take& take, const Slab& slab, std::span<const std::byte> values)
        : take_(take), slab_(slab), values_(values) {
      needed_ = kComplete;
    }

    absl::Status Advance(int64_t allowed) override {
      if (allowed < needed_) return absl::OkStatus();
      progress_ = kComplete;
      return take_(slab_, values_);
    }

   private:
    const Take& take_;
    const Slab& slab_;
    std::span<const std::byte> values_;
  };

  const Take take_;
};

}  // namespace

std::unique_ptr<SlabSink> SlabSink::HandingTo(Take take) {
  return std::make_unique<HandingSink>(std::move(take));
}

absl::StatusOr<std::unique_ptr<SlabSink>> SlabSink::Create(const ResolvedQuery& query) {
  if (query.slabs.use == SlabInput::kFold) return CreateSlabFold(query);
  if (query.slabs.use == SlabInput::kStream) {
    ABSL_ASSIGN_OR_RETURN(auto fold, cpu::OrderedFold::Create(query.plan));
    return std::make_unique<StreamSink>(std::move(fold));
  }
  ABSL_ASSIGN_OR_RETURN(Buffer data, Buffer::Allocate(query.result_bytes()));
  return std::make_unique<CopySink>(query.slabs.grid->selection().spec.shape,
                                    Tensor{query.results.front(), std::move(data)});
}

int64_t SlabSink::MemoryNeeded(const ResolvedQuery& query, int64_t slabs) {
  if (query.slabs.use == SlabInput::kFold) return SlabFoldMemory(query, slabs);
  return query.slabs.use == SlabInput::kStream ? cpu::OrderedFold::MemoryNeeded(query.plan)
                                               : query.result_bytes();
}

}  // namespace sumac
