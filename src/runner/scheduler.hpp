// Runs a lane's checks side by side, each followed by a canary, and still lands the blame for a crash or a leak on one.
#pragma once

#include <deque>
#include <span>

#include "examiner.hpp"

namespace vulncheck::runner {

class Scheduler {
 public:
  /// `lanes` are those of the whole run, for restarting the server.
  Scheduler(LanePlan& plan, Session& session, Examiner& examiner, const std::vector<Lane>& lanes)
      : plan_(plan), session_(session), examiner_(examiner), lanes_(lanes), reruns_(plan.reruns) {}

  /// Runs the checks of one phase. With `healthy` false the canary is known to be dead, so nothing is investigated.
  net::Task<> run(corpus::Phase phase, bool healthy);
  /// The check after which the server stopped answering for good, if it did.
  [[nodiscard]] const std::string& died_at() const { return died_at_; }

 private:
  /// A batch while its rows are under way.
  struct Flight {
    const Batch* batch = nullptr;
    std::size_t started = 0;
    std::size_t finished = 0;
    std::size_t timeouts = 0;
    bool cleared = false;  ///< Its canary lived, or it needed none.
  };
  /// Batches that run side by side, until they are done or a canary dies.
  struct Stretch {
    std::vector<Flight> flights;
    std::size_t current = 0;
    std::vector<Flight*> awaiting_canary;
    std::size_t canaries = 0;
    bool alarm = false;
  };

  /// Descriptors that outlived their check. They are a leak only if they are still open when they fall due.
  struct Held {
    const Batch* batch = nullptr;
    process::Residual residual;
    net::Deadline due;
    bool from_rerun = false;
  };

  /// Returns the flights that took off.
  net::Task<std::vector<Flight>> fly(std::span<const Batch> batches);
  net::Task<> work(Stretch& stretch);
  net::Task<> send_canaries(Stretch& stretch);
  net::Task<> investigate(std::vector<const Batch*> suspects, const Batch* previous);
  net::Task<bool> isolate(const Batch& batch);
  net::Task<bool> revive();
  net::Task<bool> healthy_now();

  // In residuals.cpp.
  net::Task<> observe(const Batch& batch, const Batch* previous);
  /// Judges the held descriptors that are due; with `wait`, all of them.
  net::Task<> review_held(bool wait);
  /// The first sample with nothing left over since the last one, or the one at the end of the wait.
  net::Task<process::Sample> settled_sample(net::Seconds wait);
  net::Task<process::Sample> rerun(const Batch& batch);
  /// Puts the figures on the rows, and what is left over on hold. Returns how many processes have vanished.
  int record(const Batch& batch, const process::Sample& after, bool from_rerun);
  void condemn_for(const Batch& batch, const process::Residual& residual);
  [[nodiscard]] net::Seconds settle() const { return net::Seconds(session_.settings.observe_settle); }

  [[nodiscard]] bool has_run(const Batch& batch) const;
  bool spend(std::size_t connections);
  void condemn(Row& row, std::string_view token, const std::string& reason) const;
  void condemn(const Batch& batch, std::string_view token, const std::string& reason);
  [[nodiscard]] std::string canary_reason() const;

  LanePlan& plan_;
  Session& session_;
  Examiner& examiner_;
  const std::vector<Lane>& lanes_;
  std::size_t reruns_;
  bool healthy_ = true;
  std::string died_at_;
  CanaryResult last_canary_;
  std::string fate_;  ///< How our server ended, and its last output, when a canary last died.
  std::string output_;
  std::optional<process::Sample> sample_;
  std::deque<Held> held_;
  bool leaks_sockets_ = false;
};

/// Fails every row from that check on, because the server died there.
void fail_after_death(LanePlan& plan, const std::string& died_at);

}  // namespace vulncheck::runner
