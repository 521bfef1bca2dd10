#include "vulncheck/cli/config.hpp"

#include <algorithm>

#include "probe_options.hpp"
#include "vulncheck/bytes/file.hpp"

namespace vulncheck::cli {
namespace {

using tomlfile::Value;

constexpr const char* default_file = "vuln-check.toml";

KnownIssue read_issue(const Value& entry, bool fixed) {
  entry.allow_only("id lane issue note outcome signature");
  const auto text = [&](std::string_view key) { return entry.find(key) != nullptr ? entry.at(key).scalar() : ""; };
  const auto list = [&](std::string_view key) {
    return entry.find(key) != nullptr ? entry.at(key).scalars() : std::vector<std::string>{};
  };
  return {entry.at("id").text(), text("lane"), text("issue"), list("outcome"), list("signature"), fixed, entry.place()};
}

Config parse_config(std::string_view text, const std::string& file) {
  Config config{file, tomlfile::parse(text, file)};
  config.document.allow_only("known fixed command " + config_keys());
  for (const bool fixed : {false, true}) {
    const Value* entries = config.document.find(fixed ? "fixed" : "known");
    if (entries == nullptr) continue;
    for (const Value& entry : entries->items()) config.known.push_back(read_issue(entry, fixed));
  }
  return config;
}

}  // namespace

Config load_config(const std::string& path) {
  if (path.empty() && !std::filesystem::exists(default_file)) return {};
  const std::string file = path.empty() ? default_file : path;
  return parse_config(bytes::read_file(file, tomlfile::max_file_size), file);
}

void write_known(const std::string& file, Run& run) {
  const bool exists = std::filesystem::exists(file);
  std::string text = exists ? bytes::read_file(file, tomlfile::max_file_size) : "";
  // Judged afresh against this file alone, which need not be the configuration that the run used.
  Run failures;
  for (const Row& row : run.rows) {
    if (!fails(row.verdict) && row.verdict != Verdict::known) continue;
    failures.rows.push_back({.id = row.id,
                             .check = row.check,
                             .lane = row.lane,
                             .verdict = Verdict::fail,
                             .title = row.title,
                             .outcome = row.outcome,
                             .detail = row.detail,
                             .ran = row.ran});
  }
  apply_known_issues(failures, parse_config(text, file).known);

  std::string added;
  std::size_t written = 0;
  std::size_t refused = 0;
  for (const Row& row : failures.rows) {
    if (row.verdict == Verdict::known) continue;
    if (!can_be_known(row) || !row.issue.empty()) {
      ++refused;
      continue;
    }
    ++written;
    added += fmt::format("\n# {}\n[[known]]\nid = {}\nlane = {}\noutcome = {}\n", bytes::printable(row.title),
                         tomlfile::quoted(row.id), tomlfile::quoted(row.lane), tomlfile::quoted(row.outcome));
  }
  if (!exists) text = "# Failures that are known and do not fail the gate. One of another shape still does.\n";
  if (written > 0 && !text.empty() && !text.ends_with('\n')) added.insert(0, "\n");
  text += bytes::contains(text, "\r\n") ? bytes::replace_all(added, "\n", "\r\n") : added;
  try {
    (void)parse_config(text, file);
  } catch (const Error&) {
    fail("{} has 'known' as an inline list, which cannot be added to; write its entries as [[known]] tables", file);
  }
  if (written > 0 || !exists) bytes::write_file(file, text);

  const auto usage = file == default_file ? "runs in this folder read it"
                                          : fmt::format("use it with --config {}", bytes::shell_word(file));
  run.notes.push_back(fmt::format("added {} known issues to {}; {}", written, file, usage));
  if (refused > 0)
    run.notes.push_back(fmt::format("{} failures were not recorded, since they never ran or are regressions", refused));
}

}  // namespace vulncheck::cli
