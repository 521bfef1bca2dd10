#include "examiner.hpp"

#include <algorithm>

#include "vulncheck/corpus/bind.hpp"

namespace vulncheck::runner {
namespace {

/// Beyond the header timeout, for a server that checks its timers once a second.
constexpr double timeout_margin = 2;
/// The pause before each write of a second look, and the most that they add up to.
constexpr net::Seconds second_look_pace{0.02};
constexpr net::Seconds second_look_pauses{0.2};

void settle(Row& row, Verdict verdict, std::string outcome, std::string detail) {
  row.verdict = row.oracle = verdict;
  row.outcome = std::move(outcome);
  row.detail = std::move(detail);
}

bool hung(const Transcript& control) {
  const Event* answer = oracle::first_answer(control);
  return answer == nullptr || answer->kind == EventKind::silence;
}

bool has_goaway(const Transcript& seen) { return std::ranges::count(seen.events, EventKind::goaway, &Event::kind) > 0; }

/// Why the server's SETTINGS forbid this script, or nothing.
std::string unfit(const corpus::Check& check, const Script& script, const Profile& profile) {
  const auto stated = [&](const char* name) { return bytes::number_in(profile.variables.at(name)); };
  if (script.streams > stated("max_streams")) {
    return fmt::format("it may hold {} streams open, and the server allows {}", script.streams, stated("max_streams"));
  }
  const bool uses_table = std::ranges::any_of(check.refs, [](const auto& ref) { return ref.starts_with("rfc7541"); });
  if (uses_table && stated("table_size") < corpus::default_table_size) {
    return fmt::format("it assumes an HPACK table of {} bytes, and the server allows {}", corpus::default_table_size,
                       stated("table_size"));
  }
  return {};
}

}  // namespace

std::string redacted(std::string text, const Fields& headers) {
  constexpr std::size_t shortest_secret = 4;
  for (const auto& [name, value] : headers) {
    const bool secret = std::ranges::any_of(
        std::array{"auth", "cookie", "token", "key", "secret"},
        [lowered = bytes::lower(name)](const char* part) { return bytes::contains(lowered, part); });
    // Stars of the same length leave every length in the evidence true.
    if (secret && value.size() >= shortest_secret)
      text = bytes::replace_all(std::move(text), value, std::string(value.size(), '*'));
  }
  return text;
}

void attach(Row& row, const Transcript& seen, const Session& session) {
  const Fields& headers = session.settings.headers;
  const Transcript shown{.sent = redacted(seen.sent, headers), .received = redacted(seen.received, headers)};
  row.detail = redacted(row.detail, headers);
  row.sent = bytes::excerpt(shown.sent);
  row.received = bytes::excerpt(shown.received);
  const bool explained = row.verdict != Verdict::pass && row.verdict != Verdict::skip;
  row.frames = explained ? engine::describe_frames(shown, session.profile.lane) : std::vector<std::string>{};
  row.sent.shrink_to_fit();
  row.received.shrink_to_fit();
  row.seconds = seen.seconds;
  row.ran = true;
}

bool Examiner::lacks(const std::vector<std::string>& needs, Row& row) const {
  const auto missing = [&](const std::string& name) { return !session_.profile.has(name); };
  const auto required = [&](const std::string& name) {
    return missing(name) && std::ranges::count(session_.settings.require, name) > 0;
  };
  auto found = std::ranges::find_if(needs, required);
  const bool fatal = found != needs.end();
  if (!fatal) found = std::ranges::find_if(needs, missing);
  if (found == needs.end()) return false;
  settle(row, fatal ? Verdict::fail : Verdict::skip, "lacks-" + *found,
         fmt::format("{} '{}': {}", fatal ? "the target lacks the required feature" : "needs", *found,
                     corpus::feature_named(*found).remedy));
  return true;
}

net::Task<std::vector<Row>> Examiner::run_controls(const std::vector<Batch>& batches) {
  std::vector<const corpus::Check*> wanted;
  for (const Batch& batch : batches) {
    for (const Job& job : batch.jobs) {
      const corpus::Check* control = corpus_.control_of(*job.variant);
      Row unused;
      if (control == nullptr || std::ranges::count(wanted, control) > 0 ||
          lacks(corpus::needs_of(corpus_, *job.variant), unused))
        continue;
      wanted.push_back(control);
    }
  }
  std::vector<Row> rows;
  for (std::size_t next = 0; next < wanted.size();) {
    std::vector<net::Task<>> group;
    while (next < wanted.size() && group.size() < session_.workers) group.push_back(run_control(*wanted[next++], rows));
    co_await net::all(std::move(group));
  }
  std::ranges::sort(rows, {}, &Row::id);
  co_return rows;
}

net::Task<> Examiner::run_control(const corpus::Check& control, std::vector<Row>& rows) {
  const Profile& profile = session_.profile;
  Script script = corpus::bind(corpus_, control, control.variants.front(), profile, word_);
  if (!unfit(control, script, profile).empty()) script.sentinel.clear();
  Transcript& seen = controls_[&control];
  seen = co_await session_.play(script, session_.timeout());
  const Event* answer = oracle::first_answer(seen);
  const bool refused =
      answer != nullptr && answer->kind == EventKind::response && (answer->code < 500 || answer->code == 501);
  const bool desynced = oracle::lost_its_place(seen, profile);
  if (!desynced && (control.tagged("optional") || refused || oracle::works(seen, profile))) co_return;
  if (session_.out_of_time()) co_return;
  const Verdict verdict = desynced ? Verdict::fail : hung(seen) ? Verdict::timeout : Verdict::warn;
  Row row = own_row(profile.lane, "CONTROL/" + control.id, "A valid exchange gets a proper answer", verdict,
                    oracle::narrate(seen));
  row.why = desynced ? "Part of a valid request was read as the next one."
                     : "The checks that are compared with this exchange cannot tell a refusal from it.";
  row.expected =
      desynced ? "a response, then the follow-up served or a close" : "a response that is not a server error";
  row.refs = {desynced ? "rfc9112#9.3" : "rfc9110#15.6"};
  row.outcome = oracle::outcome_of(seen);
  row.level = desynced ? Level::must : Level::should;
  row.severity = desynced ? Severity::high : Severity::medium;
  attach(row, seen, session_);
  rows.push_back(std::move(row));
}

/// A GOAWAY can be lost to a reset, or to a server that tears down while a write is pending (RFC 9113 section 5.4.1).
/// Its code would decide the verdict, so an HTTP/2 connection that just ends is tried once more, slowly.
net::Task<Transcript> Examiner::exchange(const Script& script, const Transcript* control) {
  const net::Seconds limit =
      script.unfinished ? net::Seconds(session_.settings.header_timeout + timeout_margin) : session_.timeout();
  Transcript seen = co_await session_.play(script, limit, control);
  const bool unexplained = seen.settings && !seen.events.empty() && is_close(seen.events.back()) && !has_goaway(seen);
  const bool repeatable = !script.unfinished && script.effect_token.empty() &&
                          std::ranges::count(seen.turns, Turn::Kind::connect, &Turn::kind) == 1;
  if (!unexplained || !repeatable || second_looks_ == second_looks) co_return seen;
  ++second_looks_;
  const net::Seconds pace = std::min(second_look_pace, second_look_pauses / static_cast<double>(seen.turns.size()));
  Transcript again = co_await session_.play(script, limit, control, pace);
  const bool says_more = again.events.size() > seen.events.size() && is_close(again.events.back());
  if (has_goaway(again) || says_more) seen = std::move(again);
  co_return seen;
}

net::Task<> Examiner::examine(const corpus::Check& check, const corpus::Variant& variant, Row& row) {
  const Profile& profile = session_.profile;
  if (session_.out_of_time() || lacks(corpus::needs_of(corpus_, variant), row)) co_return;
  const corpus::Check* control_check = corpus_.control_of(variant);
  const Transcript* control = control_check != nullptr ? &controls_.at(control_check) : nullptr;
  if (control != nullptr && hung(*control)) {
    co_return settle(row, Verdict::skip, "no-control",
                     fmt::format("its valid control '{}' got no answer", control_check->id));
  }
  Script script;
  try {
    script = corpus::bind(corpus_, check, variant, profile, fmt::format("{}-{}", word_, ++tokens_));
  } catch (const bytes::TooLarge& error) {
    co_return settle(row, Verdict::skip, "beyond-bounds",
                     fmt::format("the server's limit is beyond the probe's: {}", error.what()));
  }

  if (auto reason = unfit(check, script, profile); !reason.empty())
    co_return settle(row, Verdict::skip, "beyond-settings", std::move(reason));

  const bool counts_effects = !script.effect_token.empty() && profile.has("effects");
  if (counts_effects && session_.settings.request_server)
    co_await session_.fetch("POST", "/__httnope__/reset/" + script.effect_token);
  Transcript seen = co_await exchange(script, control);
  if (counts_effects) {
    const Event count = co_await session_.fetch("GET", "/__httnope__/count/" + script.effect_token);
    seen.effects = bytes::to_number(bytes::trim(count.body));
  }
  if (session_.out_of_time()) co_return;

  auto [verdict, outcome, detail] = oracle::judge({script, profile, control}, seen);
  settle(row, verdict, std::move(outcome), std::move(detail));
  row.effects = seen.effects;
  if (verdict == Verdict::pass && counts_effects && !seen.effects) {
    settle(row, Verdict::skip, row.outcome, row.detail + "; the effect counter could not be read");
  }
  if (Row proof; verdict == Verdict::pass && lacks(variant.layers.list("proof_needs"), proof)) {
    settle(row, proof.verdict, row.outcome, fmt::format("{}, which proves nothing; {}", row.detail, proof.detail));
  }
  apply_stated_limits(script, seen, row);
  row.expected = row.verdict == Verdict::pass || row.verdict == Verdict::skip ? "" : oracle::describe(script.accept);
  attach(row, seen, session_);
}

void Examiner::apply_stated_limits(const Script& script, const Transcript& seen, Row& row) const {
  const auto limit = script.has_body ? session_.settings.body_limit : session_.settings.header_limit;
  const Event* answer = oracle::first_answer(seen);
  const bool served = answer != nullptr && answer->kind == EventKind::response && answer->code < 500;
  if (script.level != Level::limit || row.verdict != Verdict::warn || script.positive || !served ||
      seen.sent.size() > limit)
    return;
  settle(row, Verdict::skip, row.outcome,
         fmt::format("its {} bytes are within the server's stated limit of {}", seen.sent.size(), limit));
}

}  // namespace vulncheck::runner
