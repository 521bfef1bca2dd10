// The views of a Run that the reporters share: rows folded by lane and check, and failures explained.
// Views point into the Run. Every string that they give is printable; a Row's own text is not until a reporter makes it
// so.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "vulncheck/model/run.hpp"

namespace vulncheck::report {

using Rows = std::vector<const Row*>;

/// Whether `left` needs attention before `right`: by verdict, and among faults by severity.
[[nodiscard]] bool worse(const Row& left, const Row& right);

/// Rows with the same key, in the order of each key's first row.
template <typename Key>
[[nodiscard]] std::vector<Rows> grouped(const Rows& rows, Key key_of) {
  std::map<decltype(key_of(*rows.front())), std::size_t> places;
  std::vector<Rows> groups;
  for (const Row* row : rows) {
    const auto [place, added] = places.try_emplace(key_of(*row), groups.size());
    if (added) groups.emplace_back();
    groups[place->second].push_back(row);
  }
  return groups;
}

[[nodiscard]] Rows rows_of(const Run& run);
/// The rows of each check, with the worst check and its worst variant first; ties keep plan order.
[[nodiscard]] std::vector<Rows> by_check(Rows rows);

struct LaneRows {
  LaneReport about;
  Rows rows;
};
/// The lanes that the run describes, then any that only its rows name.
[[nodiscard]] std::vector<LaneRows> by_lane(const Run& run);

/// The failures, worst first. Rows that fail alike, on whichever variants and lanes, are one finding.
[[nodiscard]] std::vector<Rows> findings_of(const Run& run, bool with_warnings);

/// One labelled part of a finding's explanation.
struct Fact {
  enum class Kind { prose, evidence, verbatim };
  std::string label;
  Kind kind = Kind::prose;
  std::vector<std::string> lines;
};

/// How much of the evidence an explanation shows.
struct Extent {
  std::size_t lines = 12;
  std::size_t columns = 160;
  std::size_t ids = 6;
};
inline constexpr Extent in_full{.lines = 200, .columns = 4096, .ids = 10'000};

/// Expected against observed, the evidence, the references and the rerun command, from the finding's first row.
[[nodiscard]] std::vector<Fact> explain(const Run& run, const Rows& finding, Extent extent);

/// The shell command that runs this row alone; empty for a tool that recorded no way to do so.
[[nodiscard]] std::string rerun_command(const Run& run, const Row& row);

/// What follows the check in the row's id, or the whole id if it does not begin with the check.
[[nodiscard]] std::string variant_of(const Row& row);
/// `1 row`, `2 rows`.
[[nodiscard]] std::string counted(std::size_t number, std::string_view noun);
/// The verdicts that occur, worst first, with the number of rows of each.
[[nodiscard]] std::vector<std::pair<Verdict, std::size_t>> tally(const Rows& rows);
/// `412 rows of 49 checks in 0.4 s, 412 connections (4 at once)`
[[nodiscard]] std::string size_of(const Run& run);

/// Columns that printable text takes, at one for each character.
[[nodiscard]] std::size_t width_of(std::string_view text);
/// Printable text within that many columns, ending in an ellipsis if it was longer.
[[nodiscard]] std::string shortened(std::string text, std::size_t columns);

}  // namespace vulncheck::report
