// The rows of one lane, fixed before the first socket, each holding "not run" until it has.
#pragma once

#include "vulncheck/runner/probe.hpp"

namespace vulncheck::runner {

struct Job {
  const corpus::Variant* variant = nullptr;
  std::size_t row = 0;
};

/// A check on one lane: the unit that gets a canary and an observation.
struct Batch {
  const corpus::Check* check = nullptr;
  std::vector<Job> jobs;
  std::size_t connections = 0;
};

struct LanePlan {
  Lane lane = Lane::h1;
  LaneReport report;
  std::vector<Batch> batches;  ///< By phase.
  std::vector<Row> rows;
  /// Worst cases: the rows with their controls, and the reruns that pin a crash or a leak on one of them.
  std::size_t connections = 0;
  std::size_t reruns = 0;
};

inline constexpr std::string_view not_run = "not-run";

[[nodiscard]] LanePlan plan_lane(const corpus::Corpus& corpus, const Selection& selection,
                                 const std::vector<Selected>& selected, Lane lane);
/// A row that comes from no case: a lane, a control or a required feature.
[[nodiscard]] Row own_row(Lane lane, const std::string& id, std::string title, Verdict verdict, std::string detail);

}  // namespace vulncheck::runner
