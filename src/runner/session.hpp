// One lane's way to its server, under the run's budgets and deadline, and what discovery learnt there.
#pragma once

#include "target.hpp"
#include "vulncheck/oracle/judge.hpp"

namespace vulncheck::runner {

inline constexpr std::size_t connections_at_once = 4;
inline constexpr std::size_t canaries_at_once = 2;
/// The most that discovery opens on one lane.
inline constexpr std::size_t discovery_connections = 44;
/// The most rows of one lane that are played again because a close came without its GOAWAY.
inline constexpr std::size_t second_looks = 32;

/// What the lanes of one run share.
struct Budgets {
  net::ConnectionBudget checks;
  net::ConnectionBudget canaries;
  net::Deadline run_deadline;
};

struct Session {
  const Settings& settings;
  Target& target;
  Budgets& budgets;
  Profile profile;
  bool honours_close = true;
  bool follow_up_in_turn = false;
  std::size_t workers = connections_at_once;

  Session(const Settings& chosen, Target& server, Budgets& shared, Lane lane);

  [[nodiscard]] net::Seconds timeout() const { return net::Seconds(settings.check_timeout); }
  /// For what a server may rightly never send.
  [[nodiscard]] net::Seconds grace() const { return timeout() / 5; }
  [[nodiscard]] bool out_of_time() const { return net::Clock::now() >= budgets.run_deadline; }

  net::Task<Transcript> play(const Script& script, net::Seconds limit, const Transcript* control = nullptr,
                             net::Seconds pace = {});
  /// One plain request, and its first answer.
  net::Task<Event> fetch(std::string_view method, std::string path, const Fields& fields = no_fields,
                         std::string_view body = {});
  net::Task<CanaryResult> canary(net::Seconds limit);

 private:
  static inline const Fields no_fields;
  net::Task<Transcript> play_on(net::ConnectionBudget& budget, const Script& script, net::Seconds limit,
                                const Transcript* control, net::Seconds pace);
};

/// The first exchange of a lane.
struct Baseline {
  enum class State { answered, failed, not_spoken, not_listening };
  State state = State::failed;
  Transcript seen;
};

net::Task<Baseline> take_baseline(Session& session, net::Seconds limit);
/// Completes the session's profile, and says in `report` and `notes` what it learnt.
net::Task<> discover(Session& session, const Baseline& baseline, LaneReport& report, std::vector<std::string>& notes);

/// A word that no server has seen before.
[[nodiscard]] std::string nonce();

}  // namespace vulncheck::runner
