// From case files to client cases, and the lint of what a loader cannot refuse outright.
#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "vulncheck/adapter/client_case.hpp"
#include "vulncheck/corpus/expand.hpp"
#include "vulncheck/corpus/files.hpp"

namespace vulncheck::adapter {
namespace {

using tomlfile::Value;
using Kind = ScriptStep::Kind;
using NamedOutcomes = std::map<std::string, const Value*>;

constexpr std::size_t max_pieces = 300;
constexpr int max_pause_ms = 2000;
constexpr std::string_view shared_keys = "level severity refs tags method probe content steps accept refusable_with";

const bytes::Scope& built_in() {
  static const bytes::Variables variables{
      {"ok", "HTTP/1.1 200 OK\r\n"},
      {"hello", "Content-Length: 5\r\n\r\nhello"},
      {"chunked", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"},
      // It closes, so that a client which falls for it does not carry the damage into the next case.
      {"forged", "HTTP/1.1 203 Forged\r\nConnection: close\r\nContent-Length: 6\r\n\r\nforged"},
  };
  static const bytes::Scope scope{.variables = &variables, .functions = &content_functions()};
  return scope;
}

std::vector<std::string> render_all(const Value& value, const bytes::Scope& scope) {
  if (value.type() != Value::Type::list) return {corpus::render(value, scope)};
  std::vector<std::string> texts;
  for (const auto& item : value.items()) texts.push_back(corpus::render(item, scope));
  return texts;
}

ScriptStep read_write(const Value& table, const bytes::Scope& scope) {
  table.allow_only("send pieces seed drip_ms");
  ScriptStep step{.data = corpus::render(table.at("send"), scope)};
  if (const Value* seed = table.find("seed")) step.seed = seed->integer(1, 1'000'000);
  if (const Value* drip = table.find("drip_ms")) step.delay_ms = drip->integer(1, 100);
  if (table.find("pieces") == nullptr && !step.seed && step.delay_ms == 0) return step;
  const std::size_t most = table.at("pieces").integer(1, bytes::max_rendered);
  // The engine's output is fixed by the standard, so a seed gives the same pieces everywhere.
  std::minstd_rand random(step.seed.value_or(1));
  for (std::size_t left = step.data.size(); left > 0; left -= step.pieces.back()) {
    if (step.pieces.size() == max_pieces) table.reject(fmt::format("a write has at most {} pieces", max_pieces));
    step.pieces.push_back(std::min<std::size_t>(left, step.seed ? random() % most + 1 : most));
  }
  return step;
}

ScriptStep read_step(const Value& table, const bytes::Scope& scope) {
  if (table.find("send") != nullptr) return read_write(table, scope);
  table.allow_only("send await pause_ms end");
  if (table.entries().size() != 1) table.reject("a step is one of send, await, pause_ms and end");
  const Value& value = table.entries().front();
  if (value.key() == "await") {
    return {.kind = value.one_of({"read", "request"}) == 0 ? Kind::await_read : Kind::await_request};
  }
  if (value.key() == "end") return {.kind = value.one_of({"fin", "reset"}) == 0 ? Kind::close : Kind::reset};
  return {.kind = Kind::pause, .delay_ms = static_cast<int>(value.integer(1, max_pause_ms))};
}

std::vector<ScriptStep> read_script(const Value& steps, const bytes::Scope& scope) {
  std::vector<ScriptStep> script;
  std::size_t size = 0;
  for (const auto& table : steps.items()) {
    if (!script.empty() && script.back().kind >= Kind::close) table.reject("no step can follow an end");
    size += script.emplace_back(read_step(table, scope)).data.size();
    if (size > bytes::max_rendered) table.reject(fmt::format("a case sends at most {} bytes", bytes::max_rendered));
  }
  if (script.empty()) steps.reject("a case needs a step");
  return script;
}

FieldRules read_rules(const Value& table, const bytes::Scope& scope, const char* combined, const char* exact,
                      const char* absent) {
  FieldRules rules;
  for (const auto& [key, values] : {std::pair{combined, &rules.combined}, std::pair{exact, &rules.exact}}) {
    const Value* fields = table.find(key);
    if (fields == nullptr) continue;
    for (const auto& field : fields->entries()) {
      values->emplace_back(bytes::render(field.key(), scope), render_all(field, scope));
    }
  }
  if (const Value* names = table.find(absent)) rules.absent = render_all(*names, scope);
  return rules;
}

ExpectedResponse read_response(const Value& table, const bytes::Scope& scope) {
  table.allow_only(
      "status body body_starts headers header_values absent trailers trailer_values absent_trailers any_spaces");
  ExpectedResponse response{.headers = read_rules(table, scope, "headers", "header_values", "absent"),
                            .trailers = read_rules(table, scope, "trailers", "trailer_values", "absent_trailers")};
  for (const auto& digits : render_all(table.at("status"), scope)) {
    const auto status = bytes::to_number(digits);
    if (!status || *status > 99'999) table.at("status").reject("a status is a number, or a list of numbers");
    response.statuses.push_back(static_cast<int>(*status));
  }
  if (const Value* body = table.find("body")) response.body = corpus::render(*body, scope);
  if (const Value* start = table.find("body_starts")) response.body_starts = corpus::render(*start, scope);
  if (const Value* spaces = table.find("any_spaces")) response.any_spaces = spaces->boolean();
  return response;
}

void add_responses(std::vector<ExpectedResponse>& sequence, const Value& value, const bytes::Scope& scope,
                   const NamedOutcomes& named, int depth = 0) {
  if (depth > 8) value.reject("outcomes name each other in a circle");
  if (value.type() == Value::Type::table) return sequence.push_back(read_response(value, scope));
  if (value.type() == Value::Type::list) {
    for (const auto& item : value.items()) add_responses(sequence, item, scope, named, depth + 1);
    return;
  }
  const auto found = named.find(value.text());
  if (found == named.end()) {
    std::vector<std::string> names{"error", "timeout"};
    for (const auto& entry : named) names.push_back(entry.first);
    value.reject(fmt::format("unknown outcome '{}'{}", value.text(), bytes::suggestion(value.text(), names)));
  }
  add_responses(sequence, *found->second, scope, named, depth + 1);
}

void read_outcomes(ClientCase& item, const Value& accept, const bytes::Scope& scope, const NamedOutcomes& named) {
  if (accept.items().empty()) accept.reject("a case needs an outcome that passes");
  for (const auto& outcome : accept.items()) {
    const std::string name = outcome.type() == Value::Type::string ? outcome.text() : "";
    if (name == "error" || name == "timeout") {
      (name == "error" ? item.allows_error : item.allows_timeout) = true;
      continue;
    }
    add_responses(item.sequences.emplace_back(), outcome, scope, named);
    if (item.sequences.back().size() != (item.probe ? 2U : 1U)) {
      outcome.reject("an outcome has one response, or two with probe = true");
    }
  }
}

/// Those of each layer, the first part of the id, and the derived ones.
std::vector<std::string> tags_of(const ClientCase& item, const corpus::Layers& layers) {
  std::set<std::string> tags{item.about.id.substr(0, item.about.id.find('/'))};
  for (const Value* table : layers.tables) {
    const Value* given = table->find("tags");
    if (given == nullptr) continue;
    for (const auto& tag : given->scalars()) {
      if (tag == "positive") given->reject("the tag 'positive' is derived from the outcomes");
      tags.insert(tag);
    }
  }
  tags.erase("positive");  // An id may start with it.
  if (!item.allows_error && !item.allows_timeout && item.refusable_with.empty()) tags.insert("positive");
  const auto splits = [](const ScriptStep& step) { return !step.pieces.empty() || step.kind == Kind::await_read; };
  if (std::ranges::any_of(item.script, splits)) tags.insert("transport-variant");
  return {tags.begin(), tags.end()};
}

ClientCase read_case(const corpus::Variant& variant, const NamedOutcomes& named) {
  const auto& layers = variant.layers;
  ClientCase item{.about = {.id = variant.id,
                            .check = layers.at("id").text(),
                            .title = layers.at("title").text(),
                            .requirement = layers.at("level").as<Level>(),
                            .refs = layers.list("refs"),
                            .rationale = layers.at("why").text()}};
  if (item.about.requirement == Level::policy) layers.at("level").reject("a client case is must, should, may or limit");
  if (const Value* severity = layers.find("severity")) item.about.severity = severity->as<Severity>();
  if (const Value* method = layers.find("method")) {
    const std::vector<std::string> methods{"GET", "HEAD", "CONNECT"};
    item.method = methods[method->one_of(methods)];
  }
  if (const Value* probe = layers.find("probe")) item.probe = probe->boolean();
  if (const Value* other = layers.find("refusable_with")) item.refusable_with = other->text();
  auto variables = corpus::variables_of(variant, built_in());
  const bytes::Scope scope{.variables = &variables, .outer = &built_in()};
  if (const Value* content = layers.find("content")) {
    auto rendered = corpus::render(*content, scope);
    variables["content"] = std::move(rendered);
  }
  item.script = read_script(layers.at("steps"), scope);
  read_outcomes(item, layers.at("accept"), scope, named);
  item.about.tags = tags_of(item, layers);
  return item;
}

std::vector<Value> documents_in(const std::vector<std::string>& folders) {
  auto documents = corpus::built_in_documents([](std::string_view name) { return name.starts_with("client/"); });
  for (const auto& folder : folders) std::ranges::move(corpus::documents_at(folder), std::back_inserter(documents));
  return documents;
}

NamedOutcomes outcomes_in(const std::vector<Value>& documents) {
  NamedOutcomes named;
  for (const auto& document : documents) {
    document.allow_only("case defaults outcomes");
    const Value* table = document.find("outcomes");
    if (table == nullptr) continue;
    for (const auto& outcome : table->entries()) {
      const auto [first, added] = named.emplace(outcome.key(), &outcome);
      if (!added) outcome.reject(fmt::format("{} has an outcome of this name", first->second->place()));
    }
  }
  return named;
}

std::vector<ClientCase> read_cases(const std::vector<std::string>& folders) {
  const auto documents = documents_in(folders);
  const auto named = outcomes_in(documents);
  std::vector<ClientCase> cases;
  std::map<std::string, const Value*> ids;
  for (const auto& document : documents) {
    const Value* defaults = document.find("defaults");
    if (defaults != nullptr) defaults->allow_only(shared_keys);
    if (document.find("case") == nullptr) continue;
    for (const auto& entry : document.at("case").items()) {
      entry.allow_only(fmt::format("id title why variant each octets {}", shared_keys));
      for (const auto& variant : corpus::expand(entry, defaults)) {
        const Value* inner = variant.layers.tables.front();
        if (inner != &entry) inner->allow_only(fmt::format("name each octets {}", shared_keys));
        const auto [first, added] = ids.emplace(bytes::lower(variant.id), &entry);
        if (!added) entry.reject(fmt::format("{} has the id {} too", first->second->place(), variant.id));
        try {
          cases.push_back(read_case(variant, named));
        } catch (const bytes::TooLarge& error) {
          entry.reject(error.what());
        }
      }
    }
  }
  return cases;
}

std::vector<std::string> problems_of(const ClientCase& item, const std::map<std::string, const ClientCase*>& by_id) {
  const auto tagged = [&](const char* tag) { return has_all(item.about.tags, {tag}); };
  const auto has_step = [&](Kind kind) { return std::ranges::count(item.script, kind, &ScriptStep::kind) > 0; };
  const auto feature = by_id.find(item.refusable_with);
  const std::initializer_list<std::pair<bool, const char*>> rules{
      {item.about.refs.empty(), "it cites nothing"},
      {std::ranges::any_of(item.about.refs, [](const auto& ref) { return link_of(ref).empty(); }),
       "a ref has no known form"},
      {tagged("valid") == tagged("invalid"), "it needs one of the tags valid and invalid"},
      {tagged("valid") && item.sequences.empty() && item.about.requirement != Level::limit,
       "it is valid, yet accepts no response"},
      {item.allows_timeout && !has_step(Kind::pause) && !has_step(Kind::await_request),
       "it accepts a timeout, yet never keeps the client waiting"},
      {has_step(Kind::await_request) && !item.probe, "it awaits a second request without probe = true"},
      {!item.refusable_with.empty() && (feature == by_id.end() || !feature->second->allows_error),
       "refusable_with must name a case that accepts an error"},
      {bytes::contains(item.path() + "/", "/../") || bytes::contains(item.path() + "/", "/./"),
       "clients would remove the dot segment from its path"},
  };
  std::vector<std::string> problems;
  for (const auto& [broken, text] : rules) {
    if (broken) problems.push_back(fmt::format("{}: {}", item.about.id, text));
  }
  return problems;
}

}  // namespace

std::string ClientCase::connect_target() const { return bytes::replace_all(about.id, "/", ".") + ".invalid:80"; }

ClientCorpus load_client_corpus(const std::vector<std::string>& tags, const std::vector<std::string>& folders) {
  ClientCorpus corpus;
  std::set<std::string> existing;
  for (auto& item : read_cases(folders)) {
    if (has_all(item.about.tags, tags)) {
      corpus.cases.push_back(std::move(item));
    } else {
      existing.insert(item.about.tags.begin(), item.about.tags.end());
      corpus.unselected.push_back(item.about.id);
    }
  }
  if (corpus.cases.empty()) reject_empty_selection(tags, {existing.begin(), existing.end()});
  return corpus;
}

Lint lint(const std::vector<std::string>& folders) {
  const auto cases = read_cases(folders);
  std::map<std::string, const ClientCase*> by_id;
  for (const auto& item : cases) by_id.emplace(item.about.id, &item);
  Lint found{.cases = cases.size()};
  std::set<std::string> checks;
  std::map<std::string, std::string> refs;
  for (const auto& item : cases) {
    checks.insert(item.about.check);
    for (const auto& ref : item.about.refs) refs.emplace(ref, item.about.check);
    for (auto& problem : problems_of(item, by_id)) found.problems.push_back(std::move(problem));
  }
  found.checks = checks.size();
  found.refs.assign(refs.begin(), refs.end());
  return found;
}

}  // namespace vulncheck::adapter
