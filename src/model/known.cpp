#include "vulncheck/model/known.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace vulncheck {
namespace {

bool has_shape(const KnownIssue& known, const Row& row) {
  if (known.outcomes.empty() && known.fragments.empty()) return true;
  return std::ranges::count(known.outcomes, row.outcome) > 0 ||
         std::ranges::any_of(known.fragments, [&](const auto& part) { return bytes::contains(row.detail, part); });
}

std::string label_of(const KnownIssue& known) { return known.issue.empty() ? known.place : known.issue; }

/// Finds a row's entries without trying each of a generated file's thousands against each row.
class Index {
 public:
  explicit Index(const std::vector<KnownIssue>& issues) {
    for (const auto& known : issues) {
      const bool glob = known.id.find_first_of("*?") != std::string::npos;
      by_id_[glob ? "*" : bytes::lower(known.id)].push_back(&known);
    }
  }

  [[nodiscard]] std::vector<const KnownIssue*> of(const Row& row) const {
    std::vector<const KnownIssue*> found;
    for (const auto& key :
         {bytes::lower(row.id), row.id == row.check ? "" : bytes::lower(row.check), std::string("*")}) {
      const auto entries = by_id_.find(key);
      if (entries == by_id_.end()) continue;
      for (const auto* known : entries->second) {
        const bool on_lane = known->lane.empty() || bytes::same_ignoring_case(known->lane, row.lane);
        if (on_lane && selects(known->id, row.id, row.check)) found.push_back(known);
      }
    }
    return found;
  }

 private:
  std::map<std::string, std::vector<const KnownIssue*>> by_id_;
};

void apply_to(Row& row, const std::vector<const KnownIssue*>& entries) {
  if (const auto fixed = std::ranges::find(entries, true, &KnownIssue::fixed); fixed != entries.end()) {
    row.issue = label_of(**fixed);
    if (row.verdict == Verdict::pass) row.verdict = Verdict::fixed;
    if (fails(row.verdict)) row.detail = fmt::format("REGRESSION, fixed in {}: {}", row.issue, row.detail);
    return;
  }
  if (entries.empty() || !fails(row.verdict) || !can_be_known(row)) return;
  const auto same = std::ranges::find_if(entries, [&](const auto* known) { return has_shape(*known, row); });
  if (same == entries.end()) {
    row.detail = fmt::format("new failure, not the {} shape: {}", label_of(*entries.front()), row.detail);
  } else {
    row.verdict = Verdict::known;
    row.issue = label_of(**same);
  }
}

}  // namespace

// The variants that a check's own hangs cut off belong to that failure.
bool can_be_known(const Row& row) { return row.ran || row.outcome == "cut-off"; }

bool selects(std::string_view glob, std::string_view id, std::string_view check) {
  return bytes::glob_matches(glob, id) || bytes::glob_matches(glob, check);
}

void apply_known_issues(Run& run, const std::vector<KnownIssue>& issues) {
  const Index index(issues);
  std::map<const KnownIssue*, bool> still_fails;
  for (auto& row : run.rows) {
    const auto entries = index.of(row);
    // A WARN fails under --strict, so its entry is still of use.
    const bool faulty = fails(row.verdict) || row.verdict == Verdict::warn;
    for (const auto* known : entries) {
      if (!known->fixed && row.verdict != Verdict::skip) still_fails[known] |= faulty;
    }
    apply_to(row, entries);
  }
  for (const auto& [known, failing] : still_fails) {
    if (failing) continue;
    run.notes.push_back(fmt::format("{}: stale known issue: {}{}{} no longer fails; remove it or move it to [[fixed]]",
                                    known->place, known->id, known->lane.empty() ? "" : " on ", known->lane));
  }
}

}  // namespace vulncheck
