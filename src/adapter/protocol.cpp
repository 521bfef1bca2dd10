// The response corpus as an adapter meets it: the manifest that it reads, and the observations that it prints.
#include <nlohmann/json.hpp>

#include <set>

#include "vulncheck/adapter/client_case.hpp"

namespace vulncheck::adapter {
namespace {

const char* operation_of(const ScriptStep& step) {
  constexpr std::array names{"write", "pause", "await_read", "read_request", "close", "reset"};
  if (step.pieces.empty()) return names.at(static_cast<std::size_t>(step.kind));
  if (step.delay_ms > 0) return "drip";
  if (step.seed) return "write_seeded";
  return step.pieces.size() == step.data.size() ? "write_bytes" : "write_fragments";
}

Json step_json(const ScriptStep& step) {
  Json entry = Json::object();
  entry["op"] = operation_of(step);
  if (step.kind == ScriptStep::Kind::write) put_bytes(entry, "data", step.data);
  if (!step.pieces.empty()) entry["sizes"] = step.pieces;
  if (step.seed) entry["seed"] = *step.seed;
  if (step.delay_ms > 0) entry["delay_ms"] = step.delay_ms;
  return entry;
}

/// `section` is "header" or "trailer".
void put_rules(Json& response, const std::string& section, const FieldRules& rules) {
  Fields pairs;
  for (const auto& [name, values] : rules.combined) {
    for (const auto& value : values) pairs.emplace_back(name, value);
  }
  if (!pairs.empty()) response[section + "s"] = fields_json(pairs);
  for (const auto& [name, values] : rules.exact) {
    Json list = Json::array();
    for (const auto& value : values) list.push_back(bytes_json(value));
    response[section + "_values"].push_back({{"name", bytes_json(name)}, {"values", std::move(list)}});
  }
  for (const auto& name : rules.absent) response["forbidden_" + section + "s"].push_back(bytes_json(name));
}

Json response_json(const ExpectedResponse& wanted, int status) {
  Json response = Json::object();
  response["status"] = status;
  if (wanted.body) put_bytes(response, "body", *wanted.body);
  if (!wanted.body_starts.empty()) put_bytes(response, "body_starts", wanted.body_starts);
  if (wanted.any_spaces) response["any_spaces"] = true;
  put_rules(response, "header", wanted.headers);
  put_rules(response, "trailer", wanted.trailers);
  return response;
}

/// Adds an outcome for each choice of statuses in the rest of the sequence, so that each has one exact status.
void add_outcomes(Json& outcomes, const std::vector<ExpectedResponse>& sequence, Json chosen = Json::array()) {
  if (chosen.size() == sequence.size()) {
    Json& outcome = outcomes.emplace_back();
    outcome["outcome"] = "response";
    outcome["responses"] = std::move(chosen);
    return;
  }
  const auto& next = sequence[chosen.size()];
  for (const int status : next.statuses) {
    Json longer = chosen;
    longer.push_back(response_json(next, status));
    add_outcomes(outcomes, sequence, std::move(longer));
  }
}

Json case_json(const ClientCase& item) {
  Json entry = Json::object();
  entry["id"] = item.about.id;
  entry["check"] = item.about.check;
  entry["title"] = item.about.title;
  entry["description"] = item.about.rationale;
  entry["requirement"] = name_of(item.about.requirement);
  entry["tags"] = item.about.tags;
  entry["references"] = references_json(item.about.refs);
  entry["method"] = item.method;
  entry["request_paths"].push_back(item.path());
  if (item.probe) entry["request_paths"].push_back("/probe");
  if (item.method == "CONNECT") entry["connect_target"] = item.connect_target();
  for (const auto& step : item.script) entry["script"].push_back(step_json(step));
  Json& outcomes = entry["allowed_outcomes"] = Json::array();
  for (const auto& sequence : item.sequences) add_outcomes(outcomes, sequence);
  if (item.allows_error) outcomes.emplace_back()["outcome"] = "error";
  if (item.allows_timeout) outcomes.emplace_back()["outcome"] = "timeout";
  if (!item.refusable_with.empty()) entry["refusable_with"] = item.refusable_with;
  return entry;
}

void judge_responses(const ClientCase& item, const Json& row, CaseResult& result) {
  const auto seen = responses_in(row);
  std::vector<std::string> statuses;
  std::vector<std::string> lines;
  // An outcome has at most two, so a third is enough to show that there were too many.
  for (std::size_t index = 0; index < std::min<std::size_t>(seen.size(), 3); ++index) {
    statuses.push_back(std::to_string(seen[index].status));
    lines.push_back(describe(seen[index]));
  }
  result.outcome = seen.empty() ? "nothing" : bytes::join(statuses, ",");
  result.actual = seen.empty() ? "no response" : bytes::join(lines, "\nthen ");
  result.reason = mismatch(item, seen).value_or("");
}

void judge_row(const ClientCase& item, const Json& row, CaseResult& result) {
  const auto& outcome = text_in(row, "outcome");
  if (outcome == "response" || outcome == "responses") {
    judge_responses(item, row, result);
  } else if (outcome == "error" || outcome == "timeout") {
    result.outcome = outcome;
    result.actual = fmt::format("{}: {}", outcome, message_in(row));
    if (outcome == "error" && !item.allows_error) result.reason = "the client refused a response that it should read";
    if (outcome == "timeout" && !item.allows_timeout) result.reason = "the client waited for more than it needed";
  } else {
    fail("outcome is '{}', not one of response, error, timeout, crash, unsupported", bytes::excerpt(outcome, 100));
  }
  result.status = result.reason.empty() ? Status::passed : Status::failed;
}

void excuse_missing_features(Execution& execution, const ClientCorpus& corpus) {
  std::set<std::string_view> refused;
  for (const auto& result : execution.results) {
    if (result.outcome == "error") refused.insert(result.id);
  }
  for (std::size_t index = 0; index < corpus.cases.size(); ++index) {
    CaseResult& result = execution.results[index];
    if (result.outcome != "error" || !refused.contains(corpus.cases[index].refusable_with)) continue;
    result.status = Status::passed;
    result.reason.clear();
  }
}

}  // namespace

std::string client_manifest(const ClientCorpus& corpus, Layout layout) {
  if (layout == Layout::lines) {
    std::string lines;
    for (const auto& item : corpus.cases) lines += json_text(case_json(item), true);
    return lines;
  }
  Json manifest{{"schema", "httnope-manifest-v1"}, {"profile", "http1-response"}};
  for (const auto& item : corpus.cases) manifest["cases"].push_back(case_json(item));
  return json_text(manifest, layout == Layout::compact);
}

void judge_client(Execution& execution, const ClientCorpus& corpus, std::string_view lines) {
  execution.profile = "http1-response";
  for (const auto& item : corpus.cases) {
    CaseResult& result = execution.results.emplace_back(item.about);
    result.stimulus = describe_script(item);
    result.expected = describe_outcomes(item);
  }
  const auto judge = [&](std::size_t index, const Json& row, CaseResult& result) {
    judge_row(corpus.cases[index], row, result);
  };
  judge_observations(execution, lines, judge, corpus.unselected);
  excuse_missing_features(execution, corpus);
}

}  // namespace vulncheck::adapter
