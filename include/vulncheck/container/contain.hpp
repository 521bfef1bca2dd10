// `contain`: do these container flags really hold a misbehaving workload? All scenarios and their controls run side
// by side on the one event loop, so the run takes about twice the timeout.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "vulncheck/container/runtime.hpp"
#include "vulncheck/model/run.hpp"

namespace vulncheck::container {

struct ContainOptions {
  RuntimeOptions runtime;
  Words flags;  ///< Under test. Empty means the manifest's.
  Words only;   ///< Globs of row ids.
  std::string tracer = "strace";
  double scenario_timeout = 120;
  double run_timeout = 0;                     ///< 0 leaves room for twice the scenario's timeout.
  std::function<void(const Row&)> on_judged;  ///< Called as each scenario ends.
};

/// Adds the rows and the run's confidence. False if a fault of a tool left a scenario unjudged.
[[nodiscard]] bool contain(const ContainOptions& options, Run& run);

}  // namespace vulncheck::container
