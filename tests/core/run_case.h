// Runs a reference case on an engine, in each of the ways that an input can reach it.

#ifndef SUMAC_TESTS_CORE_RUN_CASE_H_
#define SUMAC_TESTS_CORE_RUN_CASE_H_

#include <memory>
#include <span>

#include "core/engine/engine.h"
#include "core/tensor/box.h"
#include "tests/reference/random_case.h"

namespace sumac::reference {

std::unique_ptr<Engine> CpuEngine(int threads);

// A copy of a part of a row-major tensor, in either order.
Block CopyOut(const TensorSpec& whole, std::span<const std::byte> data, const Box& part,
              bool fortran_order);

// Its bytes can only be read front to back.
std::shared_ptr<const Source> SequentialSourceOf(std::span<const std::byte> bytes);

absl::StatusOr<Outcome> RunWhole(Engine& engine, const Case& problem);

// From a Cord whose fragments are cut at any byte.
absl::StatusOr<Outcome> RunFragmented(Engine& engine, const Case& problem, Random& random);

// From a source that can only be read front to back.
absl::StatusOr<Outcome> RunSequential(Engine& engine, const Case& problem);

// As a stream of pieces cut at any byte, some of them empty.
absl::StatusOr<Outcome> RunStreamed(Engine& engine, const Case& problem, Random& random);

// Pushes `data` in such pieces, and closes the stream.
absl::StatusOr<Outcome> PushAll(Stream& stream, std::span<const std::byte> data, Random& random);

absl::StatusOr<Outcome> CloseAndWait(Stream& stream);

}  // namespace sumac::reference

#endif  // SUMAC_TESTS_CORE_RUN_CASE_H_
