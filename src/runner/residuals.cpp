// The scheduler's use of the observer: what each check leaves behind in the server's process tree.
#include <algorithm>

#include "scheduler.hpp"

namespace vulncheck::runner {
namespace {

/// Enough for a server that lets go as soon as it sees our reset. The run does not stand still for a slower one.
constexpr net::Seconds brief_wait{0.025};
/// For a supervisor to replace a worker that has ended.
constexpr net::Seconds respawn_wait{0.05};

}  // namespace

net::Task<process::Sample> Scheduler::settled_sample(net::Seconds wait) {
  process::Observer& observer = *session_.target.observer();
  const net::Deadline deadline = std::min(net::after(std::min(wait, settle())), session_.budgets.run_deadline);
  net::Seconds pause{0.00002};
  // Most servers let go within microseconds, which the cheap test sees.
  for (; pause < net::Seconds(0.001) && observer.has_new_sockets(); pause *= 2)
    co_await net::sleep_until(net::after(pause));
  for (;; pause = std::min(pause * 2, net::Seconds(0.02))) {
    process::Sample sample = observer.sample();
    const auto residual = process::residual_between(sample_.value_or(sample), sample);
    if (residual.descriptors() == 0 || net::Clock::now() >= deadline) co_return sample;
    co_await net::sleep_until(std::min(deadline, net::after(pause)));
  }
}

net::Task<process::Sample> Scheduler::rerun(const Batch& batch) {
  sample_ = session_.target.observer()->sample();
  const std::span<const Batch> again(&batch, 1);
  co_await fly(again);
  co_return co_await settled_sample(brief_wait);
}

net::Task<> Scheduler::observe(const Batch& batch, const Batch* previous) {
  process::Sample after = co_await settled_sample(brief_wait);
  const process::Residual first = process::residual_between(*sample_, after);
  // A file opened on first use, or a worker retired on schedule, does not happen twice in a row.
  const bool again = after.alive && (!first.files.empty() || first.vanished > 0) && spend(batch.connections);
  if (again && first.vanished > 0) co_await net::sleep_until(net::after(respawn_wait));
  if (again) after = co_await rerun(batch);
  if (session_.out_of_time()) co_return;
  const int vanished = record(batch, after, again);
  if (!after.alive && session_.target.is_ours()) {
    const std::vector<const Batch*> suspects{&batch};
    co_await investigate(suspects, previous);
  } else if (vanished > 0) {
    output_ = session_.target.last_output();
    condemn(batch, "vanished",
            after.alive ? "a process of the server vanished, and again on a rerun" : "the server's process vanished");
    if (!after.alive) session_.target.stop_observing();
  }
}

net::Task<> Scheduler::review_held(bool wait) {
  while (!held_.empty() && session_.target.observer() != nullptr && died_at_.empty() && !session_.out_of_time()) {
    const bool due = net::Clock::now() >= held_.front().due;
    if (!due && !wait) break;
    process::forget_released(held_.front().residual, session_.target.observer()->sample());
    if (!due && held_.front().residual.any()) {
      co_await net::sleep_until(std::min(held_.front().due, net::after(brief_wait)));
      continue;
    }
    const Held held = std::move(held_.front());
    held_.pop_front();
    if (!held.residual.any()) continue;
    // Once a leak of sockets has been seen to recur, later ones need no second proof.
    if (held.from_rerun || leaks_sockets_ || !spend(held.batch->connections)) {
      condemn_for(*held.batch, held.residual);
      continue;
    }
    const process::Sample after = co_await rerun(*held.batch);
    if (!session_.out_of_time()) record(*held.batch, after, true);
  }
}

int Scheduler::record(const Batch& batch, const process::Sample& after, bool from_rerun) {
  for (const Job& job : batch.jobs) {
    if (plan_.rows[job.row].ran) plan_.rows[job.row].proc = Observation{sample_->usage, after.usage};
  }
  const process::Residual residual = process::residual_between(*sample_, after);
  if (residual.vanished == 0 && residual.any()) held_.push_back({&batch, residual, net::after(settle()), from_rerun});
  sample_ = after;
  return residual.vanished;
}

void Scheduler::condemn_for(const Batch& batch, const process::Residual& residual) {
  for (const Job& job : batch.jobs) {
    if (auto& observation = plan_.rows[job.row].proc) observation->residual = residual.descriptors();
  }
  leaks_sockets_ |= !residual.sockets.empty();
  output_.clear();
  condemn(batch, "residual",
          fmt::format("residual: {} sockets and {} other descriptors were still open after {} s",
                      residual.sockets.size(), residual.files.size(), settle().count()));
}

}  // namespace vulncheck::runner
