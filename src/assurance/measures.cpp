#include "vulncheck/assurance/measures.hpp"

#include <algorithm>
#include <map>
#include <tuple>

namespace vulncheck::assurance {
namespace {

std::string tally_of(const Run& run) {
  std::vector<std::string> parts;
  for (const auto& name : names_of<Verdict>()) {
    if (const auto rows = count(run, *named<Verdict>(name))) parts.push_back(fmt::format("{} {}", rows, name));
  }
  return bytes::join(parts, ", ");
}

std::vector<std::string> differences(const Run& expected, const Run& probed) {
  std::map<std::string, std::pair<std::string, std::string>> verdicts;
  for (const Row& row : expected.rows) verdicts[key_of(row)] = {name_of(row.verdict), "absent"};
  for (const Row& row : probed.rows) {
    verdicts.try_emplace(key_of(row), "absent", "").first->second.second = name_of(row.verdict);
  }
  std::vector<std::string> found;
  for (const auto& [key, pair] : verdicts) {
    if (pair.first != pair.second) found.push_back(fmt::format("{} ({} there, {} here)", key, pair.first, pair.second));
  }
  return found;
}

Share share_of(const std::vector<Site>& sites) {
  Share share;
  for (const Site& site : sites) share.add(site.hits > 0);
  return share;
}

/// Those with the most unreached sites come first.
std::vector<std::pair<std::string, Share>> shares_by(const std::vector<Site>& sites, std::string Site::* key) {
  std::map<std::string, Share> shares;
  for (const Site& site : sites) shares[site.*key].add(site.hits > 0);
  std::vector<std::pair<std::string, Share>> sorted(shares.begin(), shares.end());
  std::ranges::stable_sort(sorted, std::greater(),
                           [](const auto& entry) { return entry.second.total - entry.second.reached; });
  return sorted;
}

}  // namespace

Row compare_verdicts(const Server& server, const Run& probed, const Server& reference, const Run& expected) {
  Row row{.id = server.name,
          .check = server.name,
          .lane = "matrix",
          .severity = Severity::high,
          .title = server.about,
          .seconds = probed.seconds,
          .ran = true};
  const auto settle = [&](Verdict verdict, std::string outcome, const std::string& detail) {
    row.verdict = row.oracle = verdict;
    row.outcome = std::move(outcome);
    row.detail = fmt::format("{}; {}", tally_of(probed), detail);
    return row;
  };
  const auto differing = differences(expected, probed);
  if (server.operational) {
    return settle(Verdict::skip, "recorded",
                  fmt::format("recorded, not compared ({} rows differ from {})", differing.size(), reference.name));
  }
  if (count(probed, Verdict::pass) == 0) return settle(Verdict::fail, "nothing-passed", "no row passed");
  if (server.name == reference.name) return settle(Verdict::pass, "reference", "the reference");
  if (differing.empty()) return settle(Verdict::pass, "identical", "identical to " + reference.name);
  row.expected = "the same verdict on every row as " + reference.name;
  return settle(Verdict::fail, "differs", fmt::format("differs from {}: {}", reference.name, some_of(differing, 5)));
}

std::string verdict_list(const Run& probed) {
  std::string text;
  for (const Row& row : probed.rows) text += fmt::format("{:8}{}\n", name_of(row.verdict), key_of(row));
  return text;
}

std::vector<Row> reach_rows(const std::vector<Site>& sites, double floor_percent) {
  std::vector<Row> rows;
  const auto add = [&](std::string check, const std::string& variant, Verdict verdict, bool reached,
                       std::string detail) {
    rows.push_back({.id = check + variant,
                    .check = std::move(check),
                    .lane = "reachability",
                    .verdict = verdict,
                    .oracle = verdict,
                    .level = Level::policy,
                    .outcome = reached ? "reached" : "unreached",
                    .detail = std::move(detail),
                    .ran = true});
  };
  for (const Site& site : sites) {
    const bool reached = site.hits > 0;
    add(site.module, fmt::format("/{}", site.line), reached ? Verdict::pass : Verdict::warn, reached,
        fmt::format("{}: {}", reached ? "reached" : "not reached", site.call));
  }
  if (floor_percent > 0) {
    const Share share = share_of(sites);
    const bool enough = 100.0 * share.reached >= floor_percent * share.total;
    add("floor", "", enough ? Verdict::pass : Verdict::fail, enough,
        fmt::format("{} sites were reached; the floor is {}%", share.text(), floor_percent));
  }
  return rows;
}

std::vector<std::string> reach_summary(const std::vector<Site>& sites, const std::vector<Coverage>& coverage) {
  std::vector<std::string> lines{fmt::format("sites reached: {}", share_of(sites).text())};
  Coverage all;
  for (const Coverage& module : coverage) {
    all.lines += module.lines;
    all.branches += module.branches;
  }
  lines.push_back(coverage.empty() ? "lines and branches need a gcov build: just vuln-reachability"
                                   : fmt::format("lines: {}; branches: {}", all.lines.text(), all.branches.text()));
  return lines;
}

std::string reach_text(std::vector<Site> sites, const std::vector<Coverage>& coverage) {
  std::string text = bytes::join(reach_summary(sites, coverage), "\n") + "\n\nSites by kind\n";
  for (const auto& [kind, share] : shares_by(sites, &Site::kind))
    text += fmt::format("  {:20}{}\n", kind, share.text());
  text += "\nSites by module\n";
  for (const auto& [module, share] : shares_by(sites, &Site::module)) {
    text += fmt::format("  {:20}{}\n", module, share.text());
  }
  if (!coverage.empty()) text += fmt::format("\n{:22}{:24}branches\n", "Coverage", "lines");
  for (const auto& [module, lines, branches] : coverage) {
    text += fmt::format("  {:20}{:24}{}\n", module, lines.text(), branches.text());
  }
  text += "\nHits of each site\n";
  std::ranges::stable_partition(sites, [](const Site& site) { return site.hits == 0; });
  for (const Site& site : sites) {
    text += fmt::format("  {:>6}  {:24}{}\n", site.hits, fmt::format("{}:{}", site.module, site.line), site.call);
  }
  return text;
}

}  // namespace vulncheck::assurance
