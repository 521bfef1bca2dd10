#include "scheduler.hpp"

#include <algorithm>

namespace vulncheck::runner {

net::Task<> Scheduler::run(corpus::Phase phase, bool healthy) {
  healthy_ = healthy;
  const auto in_phase =
      std::ranges::equal_range(plan_.batches, phase, {}, [](const Batch& batch) { return batch.check->phase; });
  std::span<const Batch> left(in_phase.begin(), in_phase.end());
  while (!left.empty() && died_at_.empty() && !session_.out_of_time()) {
    // Under the observer checks take turns, so that a residual has one owner.
    process::Observer* observer = healthy ? session_.target.observer() : nullptr;
    if (observer != nullptr && !sample_) sample_ = observer->sample();
    const std::size_t count = observer != nullptr ? 1 : left.size();
    const std::vector<Flight> flights = co_await fly(left.first(count));
    std::vector<const Batch*> suspects;
    for (const Flight& flight : flights) {
      if (!flight.cleared) suspects.push_back(flight.batch);
    }
    const Batch* first = suspects.empty() ? &left.front() : suspects.front();
    const Batch* previous = first == plan_.batches.data() ? nullptr : first - 1;
    if (session_.out_of_time()) break;
    if (!healthy) {
      for (const Batch* batch : suspects) condemn(*batch, "canary", canary_reason());
    } else if (!suspects.empty()) {
      co_await investigate(suspects, previous);
    } else if (observer != nullptr && has_run(left.front())) {
      co_await observe(left.front(), previous);
    }
    left = left.subspan(flights.size());
    co_await review_held(left.empty());
  }
}

net::Task<std::vector<Scheduler::Flight>> Scheduler::fly(std::span<const Batch> batches) {
  Stretch stretch;
  std::size_t jobs = 0;
  for (const Batch& batch : batches) {
    stretch.flights.push_back({&batch});
    jobs += batch.jobs.size();
  }
  std::vector<net::Task<>> workers;
  while (workers.size() < std::min(jobs, session_.workers)) workers.push_back(work(stretch));
  co_await net::all(std::move(workers));
  std::erase_if(stretch.flights, [](const Flight& flight) { return flight.started == 0; });
  co_return std::move(stretch.flights);
}

net::Task<> Scheduler::work(Stretch& stretch) {
  while (stretch.current < stretch.flights.size()) {
    Flight& flight = stretch.flights[stretch.current];
    const Batch& batch = *flight.batch;
    if (flight.started == 0 && stretch.alarm) break;
    const Job& job = batch.jobs[flight.started++];
    if (flight.started == batch.jobs.size()) ++stretch.current;

    Row& row = plan_.rows[job.row];
    // As many hangs as connections have used up the check's deadline.
    if (flight.timeouts < connections_at_once) {
      co_await examiner_.examine(*batch.check, *job.variant, row);
      flight.timeouts += row.ran && row.verdict == Verdict::timeout ? 1 : 0;
    } else {
      row.outcome = "cut-off";
      row.detail = "not run: earlier variants used up the check's deadline (--check-timeout)";
    }
    if (session_.settings.on_progress) session_.settings.on_progress(plan_.lane, job.row + 1, plan_.rows.size());
    if (++flight.finished < batch.jobs.size()) continue;
    flight.cleared = !has_run(batch);
    if (!flight.cleared) stretch.awaiting_canary.push_back(&flight);
    if (stretch.canaries < canaries_at_once) co_await send_canaries(stretch);
  }
}

net::Task<> Scheduler::send_canaries(Stretch& stretch) {
  ++stretch.canaries;
  while (!stretch.awaiting_canary.empty()) {
    Flight& flight = *stretch.awaiting_canary.back();
    stretch.awaiting_canary.pop_back();
    const CanaryResult canary = co_await session_.canary(session_.timeout());
    for (const Job& job : flight.batch->jobs) plan_.rows[job.row].canary = canary;
    flight.cleared = canary.alive;
    if (!canary.alive) last_canary_ = canary;
    stretch.alarm |= !canary.alive && healthy_;
  }
  --stretch.canaries;
}

net::Task<bool> Scheduler::healthy_now() {
  const CanaryResult canary = co_await session_.canary(session_.timeout());
  last_canary_ = canary;
  process::Observer* observer = session_.target.observer();
  bool healthy = canary.alive || session_.out_of_time();
  if (healthy && observer != nullptr && session_.target.is_ours()) {
    // A server can answer the canary and then die of the connection before it.
    sample_ = co_await settled_sample(settle());
    healthy = sample_->alive;
  }
  if (!healthy) {
    fate_ = co_await session_.target.fate();
    output_ = session_.target.last_output();
  }
  co_return healthy;
}

net::Task<bool> Scheduler::revive() {
  net::Seconds limit = session_.timeout();
  if (session_.target.is_ours()) {
    try {
      co_await session_.target.start(lanes_);
    } catch (const Error&) {
      co_return false;  // The rows say that the server died, which is the finding.
    }
    limit = net::Seconds(session_.settings.start_timeout);
  }
  const CanaryResult canary = co_await session_.canary(limit);
  sample_.reset();
  co_return canary.alive;
}

net::Task<> Scheduler::investigate(std::vector<const Batch*> suspects, const Batch* previous) {
  fate_.clear();
  const bool hiccup = co_await healthy_now();
  const std::string reason = canary_reason();
  const std::string output = output_;
  bool alive = hiccup;
  if (!alive && session_.target.is_ours()) alive = co_await revive();
  if (!alive) {
    for (const Batch* batch : suspects) condemn(*batch, "canary", reason);
    died_at_ = suspects.front()->check->id;
    co_return;
  }
  bool found = false;
  for (const Batch* batch : suspects) {
    const bool guilty = co_await isolate(*batch);
    found |= guilty;
  }
  // A crash can lag behind the canary of the check that caused it.
  if (!found && !hiccup && previous != nullptr) found = co_await isolate(*previous);
  if (found || hiccup) co_return;
  output_ = output;
  condemn(*suspects.front(), "canary", reason + "; no one row did it again");
}

net::Task<bool> Scheduler::isolate(const Batch& batch) {
  if (!died_at_.empty() || !spend(batch.connections)) {
    condemn(batch, "canary", canary_reason());
    co_return true;
  }
  bool found = false;
  for (const Job& job : batch.jobs) {
    Row& row = plan_.rows[job.row];
    if (!died_at_.empty()) {
      condemn(row, "canary", canary_reason());
      continue;
    }
    co_await examiner_.examine(*batch.check, *job.variant, row);
    if (!row.ran) continue;
    const bool healthy = co_await healthy_now();
    row.canary = last_canary_;
    if (healthy) continue;
    found = true;
    condemn(row, "canary", canary_reason());
    const bool revived = co_await revive();
    if (!revived) died_at_ = batch.check->id;
  }
  co_return found;
}

bool Scheduler::has_run(const Batch& batch) const {
  return std::ranges::any_of(batch.jobs, [&](const Job& job) { return plan_.rows[job.row].ran; });
}

bool Scheduler::spend(std::size_t connections) {
  if (connections > reruns_) return false;
  reruns_ -= connections;
  return true;
}

std::string Scheduler::canary_reason() const {
  const auto canary = last_canary_.alive ? "the canary was the last request served"
                                         : fmt::format("the canary after it died ({})", last_canary_.outcome);
  return fate_.empty() ? canary : fmt::format("{}: the server {}", canary, fate_);
}

void Scheduler::condemn(Row& row, std::string_view token, const std::string& reason) const {
  row.verdict = Verdict::fail;
  row.severity = std::max(row.severity, Severity::high);
  // What the row saw of a dying server varies, and a known issue must be able to match it.
  row.outcome = token == "residual" ? row.outcome + ",residual" : std::string(token);
  row.detail = fmt::format("{}; the row itself: {}", reason, row.detail);
  if (row.expected.empty()) row.expected = "the server lives on and releases the connection";
  row.server_output = redacted(output_, session_.settings.headers);
}

void Scheduler::condemn(const Batch& batch, std::string_view token, const std::string& reason) {
  for (const Job& job : batch.jobs) {
    if (plan_.rows[job.row].ran) condemn(plan_.rows[job.row], token, reason);
  }
}

void fail_after_death(LanePlan& plan, const std::string& died_at) {
  const auto first = std::ranges::find(plan.rows, died_at, &Row::check);
  for (auto row = first == plan.rows.end() ? plan.rows.begin() : first; row != plan.rows.end(); ++row) {
    if (row->outcome == "canary") continue;
    row->verdict = Verdict::fail;
    row->severity = std::max(row->severity, Severity::high);
    row->outcome = "canary";
    row->detail =
        fmt::format("{}: the canary has been dead since {}", row->ran ? "it ran beside the death" : "not run", died_at);
  }
}

}  // namespace vulncheck::runner
