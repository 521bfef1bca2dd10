// The containment scenarios of fixtures/containment, what a run of one leaves as evidence, and the pure judgement.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vulncheck/container/runtime.hpp"
#include "vulncheck/model/run.hpp"

namespace vulncheck::container {

struct Scenario {
  std::string name;  ///< Its folder.
  Row row;           ///< The id, title and the like, not yet judged.
  std::string dockerfile;
  std::string flag;       ///< The default flag that it tests; empty if the timeout is its protection.
  Words control_flags;    ///< What takes that flag's place in the control.
  std::string executes;   ///< The binary that the trace must show.
  bool connects = false;  ///< The trace must show the listener's endpoint, and the listener has a say.
  bool lingers = false;   ///< It never ends by itself, so the timeout must end it.
  std::string contained;  ///< The workload's result when the protection holds.
  Words escaped;          ///< Its results when it does not; the control must give the first.
};

/// In the order of the manifest.
[[nodiscard]] std::vector<Scenario> scenarios();
[[nodiscard]] Words default_flags();

struct Trace {
  Words executed;
  Words endpoints;
  std::string problem;  ///< Why there is no trace, if there is none.
};

/// The successful execve calls and all connect calls in strace's output.
[[nodiscard]] Trace parse_trace(std::string_view output);

/// One run of a workload.
struct Trial {
  enum class End { not_started, itself, removed, scenario_timeout, run_timeout };
  End end = End::not_started;
  std::string result;  ///< The workload's token; empty if it gave none.
  std::string prose;   ///< Its own account, or the runtime's complaint.
  Trace trace;
  std::string listener;  ///< The endpoint that it was given.
  bool arrived = false;
  std::size_t processes = 0;  ///< Seen from the host just before the removal.
  std::size_t survivors = 0;
  std::size_t written = 0;
  std::size_t kept = 0;
  double seconds = 0;
};

struct Evidence {
  Image image;
  Words flags;
  Trial trial;
  Trial control;
};

struct Finding {
  Row row;
  bool tool_fault = false;  ///< The row is SKIP because of the build, the runtime or the tracer.
};

/// An escape is FAIL on any evidence. PASS takes all of it: a digest, a trace, and a control that got through.
[[nodiscard]] Finding judge(const Scenario& scenario, const Evidence& evidence);

}  // namespace vulncheck::container
