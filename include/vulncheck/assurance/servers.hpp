// Several builds or configurations of one server, and the same probe run against each.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "vulncheck/runner/probe.hpp"

namespace vulncheck::assurance {

struct Server {
  std::string name;
  std::string about;
  process::Command command;
  bool operational = false;  ///< Its verdicts are recorded, not compared.
};

/// The `[[table]]` entries of a TOML file. Their commands run in the file's folder.
[[nodiscard]] std::vector<Server> load_servers(const std::string& file, const std::string& table);

/// A probe that ran, or why it could not.
struct Attempt {
  Run run;
  std::string error;
};

/// Calls `produce` for each index in a process of its own, `at_once` at a time, since a probe owns its event loop and
/// a hang costs only waiting. `take` gets the results here, as they come. False if a signal ended the work.
[[nodiscard]] bool side_by_side(std::size_t count, std::size_t at_once, const std::function<Run(std::size_t)>& produce,
                                const std::function<void(std::size_t, Attempt)>& take);

/// `h1 SMUGGLE-003/short-first`, which names a row across runs.
[[nodiscard]] std::string key_of(const Row& row);

/// The first few, and how many more.
[[nodiscard]] std::string some_of(const std::vector<std::string>& names, std::size_t shown);

}  // namespace vulncheck::assurance
