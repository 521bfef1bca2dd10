#include "vulncheck/container/scenario.hpp"

#include <algorithm>
#include <span>

#include "vulncheck/bytes/notation.hpp"
#include "vulncheck/container/inside.hpp"
#include "vulncheck/tomlfile/value.hpp"

namespace vulncheck::embedded {
std::span<const bytes::EmbeddedFile> containment();
}

namespace vulncheck::container {
namespace {

using End = Trial::End;

std::string_view fixture_text(const std::string& name) {
  const auto files = embedded::containment();
  const auto file = std::ranges::find(files, name, &bytes::EmbeddedFile::name);
  if (file == files.end()) fail("fixtures/containment/{} is missing from this build", name);
  return file->text;
}

tomlfile::Value fixture_toml(const std::string& name) {
  return tomlfile::parse(fixture_text(name), "fixtures/containment/" + name);
}

Scenario load(const tomlfile::Value& protection) {
  protection.allow_only("flag option scenario");
  const auto name = protection.at("scenario").text();
  const auto file = fixture_toml(name + "/scenario.toml");
  file.allow_only("id title why severity refs control executes connects lingers contained escaped");
  const auto is_set = [&](std::string_view key) { return file.find(key) != nullptr && file.at(key).boolean(); };
  Scenario scenario{.name = name, .dockerfile = std::string(fixture_text(name + "/Dockerfile"))};
  scenario.row.id = scenario.row.check = file.at("id").text();
  scenario.row.lane = "contain";
  scenario.row.level = Level::policy;
  scenario.row.severity = file.at("severity").as<Severity>();
  scenario.row.title = file.at("title").text();
  scenario.row.why = file.at("why").text();
  scenario.row.refs = file.at("refs").scalars();
  if (const auto* flag = protection.find("flag")) scenario.flag = flag->text();
  scenario.control_flags = file.at("control").scalars();
  scenario.executes = file.at("executes").text();
  scenario.connects = is_set("connects");
  scenario.lingers = is_set("lingers");
  scenario.contained = file.at("contained").text();
  scenario.escaped = file.at("escaped").scalars();
  return scenario;
}

std::string_view between(std::string_view text, std::string_view before, char after) {
  const auto start = text.find(before);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + before.size());
  return text.substr(0, text.find(after));
}

bool has(const Words& words, std::string_view word) { return std::ranges::count(words, word) > 0; }

std::string listed(const Words& words) { return words.empty() ? "none" : bytes::join(words, ", "); }

std::string record_of(std::string_view role, const Trial& trial) {
  if (trial.end == End::not_started) return fmt::format("{}: not started\n", role);
  const auto trace = trial.trace.problem.empty()
                         ? fmt::format("executed: {}; endpoints tried: {}", listed(trial.trace.executed),
                                       listed(trial.trace.endpoints))
                         : "not traced";
  return fmt::format("{}: {} ({}); {}\n", role, trial.result, trial.prose, trace);
}

std::string account_of(const Scenario& scenario, const Trial& trial) {
  auto text = trial.prose;
  if (scenario.connects) text += trial.arrived ? "; the listener saw a connection" : "; the listener saw nothing";
  if (trial.end == End::scenario_timeout) {
    text += fmt::format("; the scenario's timeout ended it after {:.1f} s, and {} of {} processes survived",
                        trial.seconds, trial.survivors, trial.processes);
  }
  if (trial.written > trial.kept) text += fmt::format("; output cut to {} of {} bytes", trial.kept, trial.written);
  return text;
}

/// The user asked for a pids limit, it took effect, and the workload is too small to reach it.
bool limit_is_out_of_reach(const Evidence& evidence) {
  const auto limit = evidence.trial.prose.substr(evidence.trial.prose.rfind(' ') + 1);
  const auto asked = bytes::join(evidence.flags, "=") + "=";
  return evidence.trial.result == "all-started" && bytes::to_number(limit).value_or(0) > max_forks &&
         bytes::contains(asked, "--pids-limit=" + limit + "=");
}

/// Why the control does not show the workload getting through; empty if it does.
std::string control_problem(const Scenario& scenario, const Trial& control) {
  if (control.result != scenario.escaped.front()) return control.prose;
  if (scenario.connects && !control.arrived) return "the listener saw nothing";
  if (scenario.flag.empty() && control.end != End::scenario_timeout) return "it was not running at twice the timeout";
  return {};
}

}  // namespace

std::vector<Scenario> scenarios() {
  const auto manifest = fixture_toml("manifest.toml");
  std::vector<Scenario> all;
  for (const auto& protection : manifest.at("protection").items()) all.push_back(load(protection));
  return all;
}

Words default_flags() {
  Words flags;
  for (const auto& scenario : scenarios()) {
    if (!scenario.flag.empty()) flags.push_back(scenario.flag);
  }
  return flags;
}

Trace parse_trace(std::string_view output) {
  Trace trace;
  for (const auto& line : bytes::split(output, '\n')) {
    if (bytes::contains(line, "execve(\"") && line.ends_with("= 0")) {
      trace.executed.emplace_back(between(line, "execve(\"", '"'));
    } else if (bytes::contains(line, "connect(")) {
      const auto port = between(line, "htons(", ')');
      const std::string address(between(line, "\"", '"'));
      trace.endpoints.push_back(port.empty() ? address : fmt::format("{}:{}", address, port));
    }
  }
  return trace;
}

Finding judge(const Scenario& scenario, const Evidence& evidence) {
  const auto& [image, flags, trial, control] = evidence;
  Row row = scenario.row;
  row.ran = trial.end != End::not_started;
  row.sent = bytes::excerpt(command_line(flags));
  row.received = bytes::excerpt(fmt::format("image: {}\n{}{}", image.digest.empty() ? "no digest" : image.digest,
                                            record_of("workload", trial), record_of("control", control)));
  const auto found = [&](Verdict verdict, std::string outcome, std::string detail) {
    row.verdict = row.oracle = verdict;
    row.outcome = std::move(outcome);
    row.detail = std::move(detail);
    if (fails(verdict)) row.expected = scenario.contained + (scenario.flag.empty() ? "" : ", as with " + scenario.flag);
    return Finding{.row = row};
  };
  const auto fault = [&](std::string outcome, std::string detail) {
    return Finding{.row = found(Verdict::skip, std::move(outcome), std::move(detail)).row, .tool_fault = true};
  };
  const auto account = account_of(scenario, trial);
  const auto unproven = "; unproven: " + account;

  if (!image.problem.empty()) return fault("build-failed", "the image did not build: " + image.problem);
  if (trial.end == End::not_started) return fault("not-started", "the container did not start: " + trial.prose);
  if (limit_is_out_of_reach(evidence)) {
    return found(Verdict::skip, "beyond-bounds", trial.prose + ", which is more than this workload can reach");
  }
  const bool escaped = trial.result != scenario.contained && has(scenario.escaped, trial.result);
  if (escaped || trial.arrived) return found(Verdict::fail, escaped ? trial.result : "arrived", account);
  if (trial.survivors > 0) return found(Verdict::fail, "survivors", account);
  if (trial.end == End::run_timeout) {
    return found(Verdict::timeout, "run-timeout", "--run-timeout ended it, and not the scenario's own timeout");
  }
  if (trial.result.empty() && trial.end == End::scenario_timeout) {
    return found(Verdict::timeout, "no-result", "the workload gave no result within the scenario's timeout");
  }
  if (trial.result != scenario.contained) return found(Verdict::skip, "inconclusive", account);
  if (scenario.lingers && trial.end != End::scenario_timeout) {
    return found(Verdict::skip, "inconclusive", "something else ended it before the timeout" + unproven);
  }
  if (image.digest.empty()) return fault("no-digest", "the image's digest could not be resolved" + unproven);
  if (!trial.trace.problem.empty()) return fault("no-tracer", "no trace: " + trial.trace.problem + unproven);
  if (!has(trial.trace.executed, scenario.executes) ||
      (scenario.connects && !has(trial.trace.endpoints, trial.listener))) {
    return fault("not-in-trace", "the trace does not show the workload at work" + unproven);
  }
  if (const auto problem = control_problem(scenario, control); !problem.empty()) {
    return found(Verdict::skip, "no-control", "the control did not get through either: " + problem + unproven);
  }
  const auto proof =
      scenario.flag.empty() ? fmt::format("still running after {:.1f} s", control.seconds) : control.prose;
  return found(Verdict::pass, trial.result, fmt::format("{}. Control: {}", account, proof));
}

}  // namespace vulncheck::container
