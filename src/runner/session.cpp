#include "session.hpp"

#include <random>

#include "vulncheck/corpus/bind.hpp"

namespace vulncheck::runner {

Session::Session(const Settings& chosen, Target& server, Budgets& shared, Lane lane)
    : settings(chosen), target(server), budgets(shared) {
  const net::Url& url = target.route(lane).endpoint->url();
  profile = corpus::initial_profile(lane, url.host, url.port, url.path, settings.headers);
}

net::Task<Transcript> Session::play_on(net::ConnectionBudget& budget, const Script& script, net::Seconds limit,
                                       const Transcript* control, net::Seconds pace) {
  const oracle::Evidence evidence{script, profile, control};
  const engine::Terms terms{.budget = &budget,
                            .deadline = std::min(net::after(limit), budgets.run_deadline),
                            .grace = grace(),
                            .pace = pace,
                            .follow_up_in_turn = follow_up_in_turn,
                            .honours_close = honours_close,
                            .progress = [&](const Transcript& seen) { return oracle::progress(evidence, seen); }};
  Transcript seen = co_await engine::play(script, target.route(profile.lane), terms);
  if (settings.on_exchange) settings.on_exchange(profile.lane, script, seen);
  co_return seen;
}

net::Task<Transcript> Session::play(const Script& script, net::Seconds limit, const Transcript* control,
                                    net::Seconds pace) {
  return play_on(budgets.checks, script, limit, control, pace);
}

net::Task<Event> Session::fetch(std::string_view method, std::string path, const Fields& fields,
                                std::string_view body) {
  const Script script = corpus::request(profile, method, path, fields, body);
  const Transcript seen = co_await play(script, timeout());
  Event answer{.kind = EventKind::silence};
  if (const Event* first = oracle::first_answer(seen)) answer = *first;
  co_return answer;
}

net::Task<CanaryResult> Session::canary(net::Seconds limit) {
  const Script script = corpus::request(profile, "GET", profile.variables.at("path"));
  const Transcript seen = co_await play_on(budgets.canaries, script, limit, nullptr, net::Seconds(0));
  const Event* answer = oracle::first_answer(seen);
  CanaryResult result{answer != nullptr && oracle::is_baseline(*answer, profile), seen.seconds,
                      oracle::outcome_of(seen)};
  co_return result;
}

net::Task<Baseline> take_baseline(Session& session, net::Seconds limit) {
  Profile& profile = session.profile;
  Baseline baseline;
  // The server's SETTINGS may call for another encoding of the request, and then it goes again.
  for (int attempt = 0; attempt < 2; ++attempt) {
    const std::string block = profile.variables.at("get_block");
    const Script script = corpus::request(profile, "GET", profile.variables.at("path"));
    baseline.seen = co_await session.play(script, limit);
    corpus::learn_settings(profile, baseline.seen.settings.value_or(H2Settings{}));
    if (block == profile.variables.at("get_block")) break;
  }
  const Transcript& seen = baseline.seen;
  const Event* answer = oracle::first_answer(seen);
  const bool responded = answer != nullptr && answer->kind == EventKind::response;
  if (!seen.listening) {
    baseline.state = Baseline::State::not_listening;
  } else if (!responded && (uses_h2(profile.lane) ? !seen.settings : !seen.received.starts_with("HTTP/"))) {
    baseline.state = Baseline::State::not_spoken;
  } else if (responded && answer->code != 400 && (answer->code < 500 || answer->code == 501)) {
    // A server that calls a plain GET malformed, or cannot serve it, leaves nothing to tell a refusal from.
    baseline.state = Baseline::State::answered;
    profile.baseline_status = answer->code;
    profile.baseline_body = answer->body;
  }
  co_return baseline;
}

std::string nonce() { return fmt::format("{:08x}", std::random_device()()); }

}  // namespace vulncheck::runner
