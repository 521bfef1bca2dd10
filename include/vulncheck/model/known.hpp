// Failures that the user has filed, and how they turn a row KNOWN or FIXED.
#pragma once

#include <string>
#include <vector>

#include "vulncheck/model/run.hpp"

namespace vulncheck {

struct KnownIssue {
  std::string id;    ///< A glob for a row's id or its check.
  std::string lane;  ///< Empty for every lane.
  std::string issue;
  /// The failure's shape: the row's outcome is one of `outcomes`, or its detail holds one of `fragments`.
  /// With neither, any shape will do.
  std::vector<std::string> outcomes;
  std::vector<std::string> fragments;
  bool fixed = false;
  std::string place;  ///< `file:line`
};

/// Whether a glob names the row with that id, or its check.
[[nodiscard]] bool selects(std::string_view glob, std::string_view id, std::string_view check);

/// A row that was cut off has shown no failure, so nothing can excuse it.
[[nodiscard]] bool can_be_known(const Row& row);

/// Marks rows KNOWN and FIXED, says which failures are new or regressions, and notes the stale entries.
void apply_known_issues(Run& run, const std::vector<KnownIssue>& issues);

}  // namespace vulncheck
