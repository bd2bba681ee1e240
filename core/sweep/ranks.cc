#include "core/sweep/ranks.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "absl/status/status_macros.h"
#include "core/sweep/count_line.h"
#include "hwy/contrib/sort/vqsort.h"

namespace sumac::sweep {
namespace {

// Up to this many keys, or with more ranks than this, sorting all is quicker than selecting each.
constexpr int64_t kMostKeysToSort = 128;
constexpr size_t kMostRanksToSelect = 16;
// Up to this many beginnings of keys, a vector loop for each is quicker than one search among them.
constexpr int64_t kMostBeginningsToSift = 12;

// Which bits of a key a pass counts.
struct Digit {
  Digit(const SweepPlan& plan, int pass)
      : bits(std::min(plan.digit_bits, plan.key_bits() - pass * plan.digit_bits)),
        shift(plan.key_bits() - pass * plan.digit_bits - bits) {}

  int bits;
  int shift;
};

template <class Key>
void Gather(const Grid<Key>& keys, Mask numbers, const Segment& segment, int64_t* cursors,
            Key* gathered) {
  const int64_t length = segment.length();
  segment.ForEachOutput([&](int64_t i, int64_t place) {
    const auto line = segment.LineOf(keys, i);
    const auto keep = segment.LineOf(numbers, i);
    Key* out = gathered + cursors[place];
    if (numbers) {
      for (int64_t j = 0; j < length; ++j) {
        if (keep[j] != 0) *out++ = line[j];
      }
    } else {
      for (int64_t j = 0; j < length; ++j) *out++ = line[j];
    }
    cursors[place] = out - gathered;
  });
}

template <class Key>
void Select(Key* gathered, int64_t count, std::span<const int64_t> ranks,
            std::span<uint64_t> keys) {
  const bool sorted = count <= kMostKeysToSort || ranks.size() > kMostRanksToSelect;
  if (sorted) hwy::VQSort(gathered, count, hwy::SortAscending());
  // No key before this one is greater than any from it on.
  int64_t first = 0;
  for (size_t i = 0; i < ranks.size(); first = ranks[i++] + 1) {
    if (!sorted && ranks[i] == first) {
      Key least = gathered[first];
      for (int64_t j = first; j < count; ++j) least = std::min(least, gathered[j]);
      std::swap(gathered[first], *std::find(gathered + first, gathered + count, least));
    } else if (!sorted) {
      hwy::VQSelect(gathered + first, count - first, ranks[i] - first, hwy::SortAscending());
    }
    keys[i] = gathered[ranks[i]];
  }
}

template <class Key>
void Count(const SweepPlan& plan, int pass, const Grid<Key>& keys, Mask numbers,
           const Segment& segment, int32_t* sifted, int64_t* tallies) {
  const auto [bits, shift] = Digit(plan, pass);
  const int64_t length = segment.length();
  const int64_t ranks = plan.ranks;
  const int64_t digits = int64_t{1} << plan.digit_bits;
  constexpr uint8_t kAll = 1;
  segment.ForEachOutput([&](int64_t i, int64_t place) {
    const int64_t* const sought = tallies + place * ranks * (1 + digits);
    int64_t* const counts = tallies + place * ranks * (1 + digits) + ranks;
    const auto line = segment.LineOf(keys, i);
    const auto keep = numbers ? segment.LineOf(numbers, i) : Segment::Line<uint8_t>{&kAll, 0};
    const auto is_new = [&](int64_t rank) { return rank == 0 || sought[rank] != sought[rank - 1]; };
    if (line.stride == 1 && (!numbers || keep.stride == 1) &&
        std::ranges::count_if(std::views::iota(int64_t{0}, ranks), is_new) <=
            kMostBeginningsToSift) {
      for (int64_t rank = 0; rank < ranks; ++rank) {
        if (!is_new(rank)) continue;
        const int64_t count = FindLoops().next_digits(
            sizeof(Key), reinterpret_cast<const std::byte*>(line.data),
            numbers ? keep.data : nullptr, length, static_cast<Key>(sought[rank]) << bits << shift,
            shift, bits, sifted);
        CountLine({sifted, 1}, count, digits, counts + rank * digits);
      }
      return;
    }
    if (pass == 0) {
      for (int64_t j = 0; j < length; ++j) counts[line[j] >> shift] += keep[j];
      return;
    }
    const auto lowest = static_cast<Key>(sought[0]) << bits << shift;
    const Key range = (static_cast<Key>(sought[ranks - 1] + 1) << bits << shift) - lowest - 1;
    constexpr int64_t kBlock = 512;
    for (int64_t start = 0; start < length; start += kBlock) {
      // Most keys are of no interest, and a branch could not foresee which.
      Key near[kBlock];
      int64_t count = 0;
      for (int64_t j = start; j < std::min(start + kBlock, length); ++j) {
        near[count] = line[j];
        count += (line[j] - lowest <= range ? 1 : 0) & keep[j];
      }
      for (const Key key : std::span(near, count)) {
        const auto known = static_cast<int64_t>(key >> shift >> bits);
        const int64_t* rank = sought;
        for (int64_t left = ranks; left > 1; left -= left / 2)
          rank += rank[left / 2 - 1] < known ? left / 2 : 0;
        counts[(rank - sought) * digits + (key >> shift & ((1 << bits) - 1))] +=
            *rank == known ? 1 : 0;
      }
    }
  });
}

}  // namespace

Plane KeysOf(Sheet& sheet) {
  const DType dtype = sheet.values().dtype;
  return sheet.Converted(sheet.values(), SizeOf(dtype) == 8 ? DType::kUint64 : DType::kUint32,
                         [dtype](int64_t, const std::byte* in, int64_t count, std::byte* out) {
                           FindLoops().to_keys(dtype, in, count, out);
                         });
}

long double ElementOfKey(DType dtype, uint64_t key) {
  const uint64_t top = uint64_t{1} << (8 * SizeOf(dtype) - 1);
  if (IsSigned(dtype)) return static_cast<long double>(static_cast<int64_t>(key - top));
  if (!IsFloat(dtype)) return static_cast<long double>(key);
  const uint64_t bits = (key & top) != 0 ? key ^ top : ~key;
  return dtype == DType::kFloat32 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                  : std::bit_cast<double>(bits);
}

void GatherKeys(const Plane& keys, Mask numbers, const Segment& segment, int64_t* cursors,
                std::byte* gathered) {
  if (keys.dtype == DType::kUint32) {
    return Gather(keys.As<uint32_t>(), numbers, segment, cursors,
                  reinterpret_cast<uint32_t*>(gathered));
  }
  Gather(keys.As<uint64_t>(), numbers, segment, cursors, reinterpret_cast<uint64_t*>(gathered));
}

void SelectKeys(int64_t key_bytes, std::byte* gathered, int64_t count,
                std::span<const int64_t> ranks, std::span<uint64_t> keys) {
  if (key_bytes == 4) return Select(reinterpret_cast<uint32_t*>(gathered), count, ranks, keys);
  Select(reinterpret_cast<uint64_t*>(gathered), count, ranks, keys);
}

void CountDigits(const SweepPlan& plan, int pass, const Plane& keys, Mask numbers,
                 const Segment& segment, Arena& arena, int64_t* tallies) {
  const Arena::Scope scope(arena);
  auto* const sifted = arena.Take<int32_t>(segment.length());
  if (keys.dtype == DType::kUint32)
    return Count(plan, pass, keys.As<uint32_t>(), numbers, segment, sifted, tallies);
  Count(plan, pass, keys.As<uint64_t>(), numbers, segment, sifted, tallies);
}

int64_t DigitSearch::MemoryNeeded(const SweepPlan& plan) {
  return plan.digit_bits == 0 ? 0 : plan.groups * plan.outputs * (1 + 2 * plan.ranks) * 8;
}

absl::StatusOr<DigitSearch> DigitSearch::Create(const SweepPlan& plan) {
  ABSL_ASSIGN_OR_RETURN(Buffer records, Buffer::Allocate(MemoryNeeded(plan)));
  return DigitSearch(plan, std::move(records));
}

int64_t* DigitSearch::Record(int64_t output) {
  return reinterpret_cast<int64_t*>(records_.data()) + output * (1 + 2 * plan_->ranks);
}

void DigitSearch::Begin(int64_t output, int64_t count, std::span<const int64_t> ranks) {
  int64_t* const record = Record(output);
  record[0] = count;
  std::fill_n(record + 1, plan_->ranks, 0);
  int64_t* const left = record + 1 + plan_->ranks;
  std::fill(std::ranges::copy(ranks, left).out, left + plan_->ranks,
            ranks.empty() ? 0 : ranks.back());
}

void DigitSearch::Seed(int64_t output, int64_t* tally) {
  std::copy_n(Record(output) + 1, plan_->ranks, tally);
}

void DigitSearch::Narrow(int64_t output, int pass, const int64_t* tally) {
  const int bits = Digit(*plan_, pass).bits;
  const int64_t ranks = plan_->ranks;
  int64_t* const known = Record(output) + 1;
  for (int64_t i = 0; i < ranks; ++i) {
    // Ranks whose keys begin alike share the counts of the first.
    const int64_t first = std::lower_bound(tally, tally + ranks, known[i]) - tally;
    const int64_t* const counts = tally + ranks + (first << plan_->digit_bits);
    int64_t& left = known[ranks + i];
    int64_t digit = 0;
    while (digit + 1 < int64_t{1} << bits && left >= counts[digit]) left -= counts[digit++];
    known[i] = static_cast<int64_t>(static_cast<uint64_t>(known[i]) << bits) | digit;
  }
}

void DigitSearch::Found(int64_t output, std::span<uint64_t> keys) {
  std::copy_n(Record(output) + 1, keys.size(), keys.begin());
}

}  // namespace sumac::sweep
