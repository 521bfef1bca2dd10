#include "vulncheck/corpus/lint.hpp"

#include <algorithm>

#include "vulncheck/bytes/file.hpp"
#include "vulncheck/corpus/bind.hpp"
#include "vulncheck/model/run.hpp"

namespace vulncheck::corpus {
namespace {

using tomlfile::Value;

constexpr std::size_t max_rfc_size = 8U << 20U;

/// A proxy under test may act on an authority, so each must be the target's own or one that cannot resolve.
std::optional<std::string> foreign_authority(const std::string& sent) {
  constexpr std::string_view host_octets = "abcdefghijklmnopqrstuvwxyz0123456789.-_%";
  const auto text = bytes::lower(sent);
  for (const std::string_view lead : {"://", "\nhost: ", "connect ", ":authority"}) {
    for (auto at = text.find(lead); at != std::string::npos; at = text.find(lead, at + 1)) {
      const auto start = std::min(at + lead.size() + (lead == ":authority" ? 1 : 0), text.size());
      auto host = text.substr(start, text.find_first_not_of(host_octets, start) - start);
      const bool dotted = host.size() > 3 && host.find('.') < host.size() - 1 && !host.starts_with('.');
      if (dotted && !host.starts_with("127.0.0.1") && !bytes::contains(host, ".invalid")) return host;
    }
  }
  return std::nullopt;
}

bool sends_unsafe_method(const std::string& sent) {
  const auto text = bytes::upper(sent);
  return std::ranges::any_of(std::array{"PUT", "PATCH", "DELETE"}, [&](const std::string& method) {
    return bytes::contains(text, method + " /") || bytes::contains(text, method + " HTTP") ||
           bytes::contains(text, ":METHOD" + std::string(1, static_cast<char>(method.size())) + method);
  });
}

void vet_steps(const Script& script, const Value& place, bool contract_only) {
  std::string sent;
  for (const Step& step : script.steps) sent += step.bytes;
  if (const auto host = foreign_authority(sent)) {
    place.reject(fmt::format(
        "a case cannot name the destination '{}'; use ${{authority}}, or a name ending in .invalid", *host));
  }
  if (!contract_only && sends_unsafe_method(sent)) {
    place.reject(R"(PUT, PATCH and DELETE are never sent to an unknown application; add needs = ["contract"])");
  }
}

void vet_outcomes(const Script& script, const Check& check, const Value& place, bool has_control) {
  if (script.accept.empty()) place.reject("'accept' has no outcome");
  for (const Outcome& outcome : script.accept) {
    if (std::ranges::count(outcome, EventKind::silence, &Matcher::kind) > 0)
      place.reject("silence is never evidence, so 'accept' cannot hold it");
    if (outcome.front().type == Matcher::Type::rest) place.reject("an outcome of only \"...\" cannot fail");
    const Matcher& first = outcome.front();
    if (!has_control && (first.type == Matcher::Type::close || is_refusal(first))) {
      place.reject(R"(a refusal counts only beside a control; name the nearest valid exchange, as in control = "get")");
    }
  }
  if (check.tagged("positive") && !script.positive) place.reject("a positive case cannot accept a refusal");
}

void vet_variant(const Corpus& corpus, const Check& check, const Variant& variant, bool is_control) {
  const Layers& layers = variant.layers;
  for (const auto* key : {"needs", "proof_needs"}) {
    for (const auto& name : layers.list(key)) {
      try {
        if (feature_named(name).name != name) fail("write the feature '{}' in lower case", name);
      } catch (const Error& error) {
        layers.at(key).reject(error.what());
      }
    }
  }
  const Check* control = corpus.control_of(variant);
  if (control != nullptr && !std::ranges::all_of(all_lanes, [&](Lane lane) {
        return control->belongs_on(lane) || !check.belongs_on(lane) || check.not_on.contains(lane);
      })) {
    layers.at("control").reject(fmt::format("the control '{}' does not run on the lanes of this case", control->id));
  }
  static const auto samples = [] {
    std::vector<Profile> all;
    for (const auto& name : names_of<Family>()) all.push_back(sample_profile(*named<Family>(name)));
    return all;
  }();
  try {
    const Script script = bind(corpus, check, variant, samples.at(static_cast<std::size_t>(check.family)), "token");
    vet_steps(script, layers.at("steps"), std::ranges::count(layers.list("needs"), "contract") > 0);
    if (!is_control) vet_outcomes(script, check, layers.at("accept"), control != nullptr);
  } catch (const bytes::TooLarge& error) {
    layers.at("steps").reject(error.what());
  }
}

template <typename Action>
void note_error(std::vector<std::string>& problems, const std::string& id, Action action) {
  try {
    action();
  } catch (const Error& error) {
    problems.push_back(fmt::format("{} ({})", error.what(), id));
  }
}

const Value& entry_of(const Check& check) { return check.variants.front().layers.at("id"); }

}  // namespace

void vet(const Corpus& corpus, const Check& check) {
  for (const auto& ref : check.refs) {
    if (link_of(ref).empty())
      entry_of(check).reject(fmt::format("the ref '{}' is not like rfc9112#6.3, CWE-444, a CVE id or a link", ref));
  }
  std::set<const Check*> controls;
  for (const Variant& variant : check.variants) {
    vet_variant(corpus, check, variant, false);
    controls.insert(corpus.control_of(variant));
  }
  for (const Check* control : controls) {
    if (control != nullptr) vet_variant(corpus, *control, control->variants.front(), true);
  }
}

std::vector<std::string> lint(const Corpus& corpus) {
  std::vector<std::string> problems;
  for (const Check& check : corpus.checks()) {
    note_error(problems, check.id, [&] {
      vet(corpus, check);
      if (check.built_in && (check.why.empty() || check.refs.empty()))
        entry_of(check).reject("a built-in case needs 'why' and 'refs'");
    });
  }
  for (const Rule& rule : corpus.rules()) {
    note_error(problems, rule.place, [&] {
      if (rule.checks.empty() && rule.unobservable.empty()) fail("a rule needs 'checks' or 'unobservable'");
      for (const auto& id : rule.checks) (void)corpus.find(id);
    });
  }
  return problems;
}

Citations citations_of(const Corpus& corpus) {
  Citations citations;
  for (const Check& check : corpus.checks()) {
    for (const auto& ref : check.refs) citations.emplace(ref, entry_of(check).place());
  }
  for (const Rule& rule : corpus.rules()) citations.emplace(rule.section, rule.place);
  return citations;
}

CitationReport check_citations(const Citations& citations, const std::filesystem::path& folder) {
  CitationReport report;
  std::map<std::string, std::string> texts;
  for (const auto& [ref, place] : citations) {
    const auto hash = ref.find('#');
    if (!ref.starts_with("rfc") || hash == std::string::npos) continue;
    const auto file = folder / (ref.substr(0, hash) + ".txt");
    if (folder.empty() || !std::filesystem::exists(file)) {
      report.unchecked.insert(ref);
      continue;
    }
    std::string& text = texts[file];
    if (text.empty()) text = bytes::read_file(file, max_rfc_size);
    // A heading starts its line, unlike an entry in the table of contents.
    const auto section = ref.substr(hash + 1);
    if (!bytes::contains(text, "\n" + section + ". ") && !bytes::contains(text, "\nAppendix " + section + ". ")) {
      report.problems.push_back(fmt::format("{}: {} has no section {}", place, file.filename().string(), section));
    }
  }
  return report;
}

bool is_positive(const Corpus& corpus, const Check& check) {
  const Profile sample = sample_profile(check.family);
  return std::ranges::all_of(check.variants,
                             [&](const Variant& variant) { return bind(corpus, check, variant, sample).positive; });
}

}  // namespace vulncheck::corpus
