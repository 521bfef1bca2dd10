// The report options and the ending that every judging command shares.
#pragma once

#include <optional>
#include <string>

#include "vulncheck/cli/command.hpp"
#include "vulncheck/model/run.hpp"

namespace vulncheck::cli {

struct Outputs {
  std::string folder = "bench/results/security";
  std::optional<std::string> junit;  ///< Unset means results.xml in the folder; empty disables it.
  std::string json;                  ///< `-` is standard output.
  std::string html;
  bool verbose = false;
};

/// --out-dir, --junit, --json, --html and --verbose.
void add_output_options(Command& command, Outputs& outputs);

/// A Run with its tool, version and start time filled in.
[[nodiscard]] Run begin_run(const std::string& tool);

/// Prints the run, writes its markdown, JUnit, JSON and HTML, and gives its exit code.
[[nodiscard]] ExitCode publish(const Run& run, const Outputs& outputs);

}  // namespace vulncheck::cli
