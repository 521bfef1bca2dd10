#include <algorithm>

#include "scheduler.hpp"
#include "vulncheck/corpus/bind.hpp"

namespace vulncheck::runner {
namespace {

using corpus::Phase;

/// The plan for every lane, and one pass over it.
class Pass {
 public:
  Pass(const corpus::Corpus& corpus, const Settings& settings, Target& target)
      : corpus_(corpus), settings_(settings), target_(target), budgets_(make_plan()) {}

  [[nodiscard]] const std::vector<Lane>& lanes() const { return lanes_; }

  net::Task<> run() {
    budgets_.run_deadline = net::after(net::Seconds(settings_.run_timeout));
    std::vector<std::pair<LanePlan*, Baseline>> passed_over;
    for (LanePlan& plan : plans_) {
      if (!plan.report.skipped.empty()) continue;
      Session session(settings_, target_, budgets_, plan.lane);
      plan.report.url = target_.url(plan.lane);
      if (session.out_of_time()) break;
      Baseline baseline = co_await take_baseline(session, patience_for(session));
      if (session.out_of_time() && baseline.state != Baseline::State::answered) break;
      const bool unheard = baseline.state == Baseline::State::not_listening;
      if (unheard || (baseline.state == Baseline::State::not_spoken && settings_.lanes.empty())) {
        passed_over.emplace_back(&plan, std::move(baseline));
      } else {
        co_await run_lane(plan, session, baseline);
      }
    }
    co_await settle_passed_over(passed_over);
    check_requirements();
  }

  /// Moves the results into the run, however far the pass came.
  void deliver(Run& run) {
    run.connections.total += budgets_.checks.used();
    run.connections.peak = std::max(run.connections.peak, budgets_.checks.peak());
    run.connections.canaries += budgets_.canaries.used();
    std::size_t rows = 0;
    for (const LanePlan& plan : plans_) rows += plan.rows.size();
    run.rows.reserve(rows);
    for (LanePlan& plan : plans_) {
      run.lanes.push_back(std::move(plan.report));
      std::ranges::move(std::exchange(plan.rows, {}), std::back_inserter(run.rows));
    }
    for (auto& note : notes_) {
      if (std::ranges::count(run.notes, note) == 0) run.notes.push_back(std::move(note));
    }
  }

 private:
  Budgets make_plan() {
    const auto selected = select(corpus_, settings_.selection);
    const bool by_name = !settings_.lanes.empty() && settings_.lanes.size() < all_lanes.size();
    std::size_t connections = 0;
    std::size_t canaries = 0;
    for (const Lane lane : all_lanes) {
      if (!settings_.lanes.empty() && std::ranges::count(settings_.lanes, lane) == 0) continue;
      LanePlan plan = plan_lane(corpus_, settings_.selection, selected, lane);
      if (plan.rows.empty()) continue;
      plan.report.url = target_.url(lane);
      if (const auto obstacle = target_.obstacle(lane); !obstacle.empty()) {
        if (by_name && plan.report.url.empty()) fail("the lane {} has no URL: {}", name_of(lane), obstacle);
        skip(plan, obstacle);
      } else {
        lanes_.push_back(lane);
        // Under the request-server protocol a reset comes before each exchange and count.
        connections += discovery_connections + second_looks +
                       (plan.connections + plan.reruns) * (settings_.request_server ? 3 : 2) / 2;
        canaries += 4 * plan.batches.size() + 2 * plan.reruns;
      }
      plans_.push_back(std::move(plan));
    }
    if (plans_.empty()) fail("the selection is empty on these lanes; see --lane, --only, --skip, --tag and --shard");
    if (connections > settings_.max_connections) {
      fail("the plan may need {} connections, more than --max-connections {}; select less, or raise it", connections,
           settings_.max_connections);
    }
    return {{connections_at_once, connections}, {canaries_at_once, canaries}, net::Deadline::max()};
  }

  static void skip(LanePlan& plan, const std::string& reason) {
    plan.report.skipped = reason;
    plan.report.excluded.clear();
    std::erase_if(plan.rows, [](const Row& row) { return !row.check.starts_with("LANE-"); });
    for (Row& row : plan.rows) {
      row.verdict = row.oracle = Verdict::skip;
      row.outcome = "skipped";
      row.detail = "lane skipped: " + reason;
    }
    plan.rows.shrink_to_fit();
  }

  [[nodiscard]] net::Seconds patience_for(const Session& session) const {
    // A server that we started may listen before it can answer.
    if (!lane_ran_ && target_.is_ours()) return std::max(session.timeout(), net::Seconds(settings_.start_timeout));
    // An HTTP/1.1 server may just wait for more of what it takes for a request.
    return lane_ran_ && settings_.lanes.empty() && session.profile.lane == Lane::h2c ? session.grace()
                                                                                     : session.timeout();
  }

  /// Lanes where nothing listened, or that the target does not speak.
  net::Task<> settle_passed_over(std::vector<std::pair<LanePlan*, Baseline>>& passed_over) {
    const auto unheard = [](const auto& entry) { return entry.second.state == Baseline::State::not_listening; };
    if (!lane_ran_ && !passed_over.empty() && std::ranges::all_of(passed_over, unheard)) {
      fail("nothing is listening at {}; start the server first, or let the probe do it: vuln-check URL -- COMMAND{}",
           passed_over.front().first->report.url,
           target_.uses_default_urls() ? "\nTo see the probe at work without a server: vuln-check demo" : "");
    }
    for (auto& entry : passed_over) {
      LanePlan& plan = *entry.first;
      // Something listens and speaks none of our protocols: that is a finding, not a skip.
      const bool last_hope = !lane_ran_ && !unheard(entry);
      const bool named_and_unheard = unheard(entry) && !target_.uses_default_urls() && died_at_.empty();
      if (settings_.lanes.empty() && !last_hope && !named_and_unheard) {
        skip(plan, "not spoken here: " + oracle::narrate(entry.second.seen));
        continue;
      }
      Session session(settings_, target_, budgets_, plan.lane);
      co_await run_lane(plan, session, entry.second);
    }
  }

  net::Task<> run_lane(LanePlan& plan, Session& session, const Baseline& baseline) {
    const bool healthy = baseline.state == Baseline::State::answered;
    lane_ran_ = true;
    if (!healthy && !died_at_.empty()) co_return fail_after_death(plan, died_at_);
    if (healthy) {
      co_await discover(session, baseline, plan.report, notes_);
      features_.insert(session.profile.features.begin(), session.profile.features.end());
      note_blind_observer();
    }
    Examiner examiner(corpus_, session);
    Scheduler scheduler(plan, session, examiner, lanes_);
    std::vector<Row> extra;
    const bool whole = healthy || settings_.keep_going;
    if (whole) extra = co_await examiner.run_controls(plan.batches);
    co_await scheduler.run(Phase::opening, healthy);
    if (whole) {
      co_await scheduler.run(Phase::main, healthy);
      co_await scheduler.run(Phase::closing, healthy);
    }
    if (!scheduler.died_at().empty()) fail_after_death(plan, died_at_ = scheduler.died_at());
    if (!healthy) end_after_failed_baseline(plan, session, baseline);
    const auto place =
        std::ranges::find_if(plan.batches, [](const Batch& batch) { return batch.check->phase == Phase::closing; });
    const std::size_t at = place == plan.batches.end() ? plan.rows.size() : place->jobs.front().row;
    plan.rows.insert(plan.rows.begin() + static_cast<std::ptrdiff_t>(std::min(at, plan.rows.size())), extra.begin(),
                     extra.end());
  }

  void end_after_failed_baseline(LanePlan& plan, const Session& session, const Baseline& baseline) {
    for (Row& row : plan.rows) {
      if (row.outcome == not_run && !settings_.keep_going)
        row.detail = "not run: the lane's baseline failed (see --keep-going)";
    }
    const auto story = oracle::narrate(baseline.seen);
    notes_.push_back(
        fmt::format("{}: a plain GET of {} failed ({}); check the scheme and port, or put a path that works in the URL",
                    plan.report.lane, plan.report.url, story));
    if (std::ranges::any_of(plan.rows, [](const Row& row) { return row.ran && fails(row.verdict); })) return;
    Row row = own_row(plan.lane, "LANE/baseline", "The lane answers a plain GET", Verdict::fail, story);
    row.outcome = oracle::outcome_of(baseline.seen);
    row.expected = "a response that is neither 400 nor a server error";
    attach(row, baseline.seen, session);
    plan.rows.insert(plan.rows.begin(), std::move(row));
  }

  void note_blind_observer() {
    process::Observer* observer = target_.observer();
    if (observer == nullptr || observer->sample().listens) return;
    notes_.emplace_back(
        "the observed process tree does not hold the probed port, so our connections are not in it and a leak would go "
        "unseen");
  }

  /// A required feature that no selected row needs must still be there.
  void check_requirements() {
    const auto ran = std::ranges::find_if(plans_, [](const LanePlan& plan) { return !plan.report.learnt.empty(); });
    if (ran == plans_.end()) return;
    for (const auto& feature : settings_.require) {
      const bool grpc = feature.starts_with("grpc") || feature == "max-streams";
      const bool told = std::ranges::any_of(plans_, [&](const LanePlan& plan) {
        return std::ranges::count(plan.rows, "lacks-" + feature, &Row::outcome) > 0;
      });
      // Only the lanes that can show a feature are asked for it.
      const bool askable = std::ranges::any_of(
          plans_, [&](const LanePlan& plan) { return !plan.report.learnt.empty() && uses_h2(plan.lane) == grpc; });
      if (features_.contains(feature) || told ||
          (!askable && (!settings_.lanes.empty() || !settings_.selection.only.empty())))
        continue;
      ran->rows.push_back(own_row(ran->lane, "REQUIRE/" + feature, "A required feature is there", Verdict::fail,
                                  fmt::format("the target lacks the required feature '{}': {}", feature,
                                              corpus::feature_named(feature).remedy)));
      ran->rows.back().outcome = "lacks-" + feature;
    }
  }

  const corpus::Corpus& corpus_;
  const Settings& settings_;
  Target& target_;
  std::vector<LanePlan> plans_;
  std::vector<Lane> lanes_;
  Budgets budgets_;
  std::vector<std::string> notes_;
  std::set<std::string> features_;
  std::string died_at_;
  bool lane_ran_ = false;
};

int badness(Verdict verdict) {
  return fails(verdict) ? 3 : verdict == Verdict::warn ? 2 : verdict == Verdict::skip ? 1 : 0;
}

/// Folds a further pass into the run: each row keeps its worst result, and those that differ are noted.
void fold(Run& run, Run again, std::map<std::string, std::set<std::string>>& results) {
  std::map<std::string, std::size_t> places;
  for (std::size_t at = 0; at < run.rows.size(); ++at) places[run.rows[at].lane + " " + run.rows[at].id] = at;
  for (Row& row : again.rows) {
    const auto key = row.lane + " " + row.id;
    const auto told = [](const Row& one) { return fmt::format("{} ({})", name_of(one.verdict), one.outcome); };
    const auto place = places.find(key);
    if (place == places.end()) {
      results[key].insert({"absent", told(row)});
      run.rows.push_back(std::move(row));
      continue;
    }
    Row& kept = run.rows[place->second];
    if (row.verdict != kept.verdict || (fails(row.verdict) && row.outcome != kept.outcome))
      results[key].insert({told(kept), told(row)});
    if (badness(row.verdict) > badness(kept.verdict)) kept = std::move(row);
  }
  run.connections.total += again.connections.total;
  run.connections.canaries += again.connections.canaries;
}

void finish_rows(Run& run, bool strict) {
  for (Row& row : run.rows) {
    if (run.interrupted && row.outcome == not_run) {
      row.verdict = row.oracle = Verdict::skip;
      row.detail = "not run: interrupted";
    }
    if (row.verdict == Verdict::timeout && row.ran) row.severity = std::max(row.severity, Severity::high);
    if (row.verdict == Verdict::warn && strict) row.verdict = Verdict::fail;
  }
}

net::Task<> run_passes(Run& run, std::optional<Pass>& first, const corpus::Corpus& corpus, const Settings& settings,
                       Target& target) {
  if (!first->lanes().empty()) co_await target.start(first->lanes());
  co_await first->run();
  first->deliver(run);
  first.reset();
  std::map<std::string, std::set<std::string>> results;
  for (int round = 1; round < settings.repeat; ++round) {
    Pass pass(corpus, settings, target);
    try {
      co_await pass.run();
    } catch (const Error& error) {
      run.notes.push_back(fmt::format("the repeats ended after {}: {}", round, error.what()));
      run.interrupted = true;
      break;
    }
    Run again;
    pass.deliver(again);
    fold(run, std::move(again), results);
  }
  for (const auto& [key, seen] : results) {
    run.notes.push_back(fmt::format("unstable: {} gave {}", key, bytes::join({seen.begin(), seen.end()}, " and ")));
  }
  if (settings.repeat > 1 && results.empty() && !run.interrupted)
    run.notes.push_back(fmt::format("every row was stable over {} runs", settings.repeat));
}

}  // namespace

std::optional<ServerEnd> probe(Run& run, const corpus::Corpus& corpus, const Settings& settings) {
  const net::Deadline start = net::Clock::now();
  run.tier = name_of(settings.selection.tier);
  run.suite = name_of(settings.selection.suite);
  run.strict = settings.strict;
  Target target(settings);
  std::optional<Pass> first(std::in_place, corpus, settings, target);
  if (!net::run(run_passes(run, first, corpus, settings, target))) run.interrupted = true;
  if (first) first->deliver(run);
  finish_rows(run, settings.strict);
  run.seconds = net::seconds_since(start);
  return target.stop();
}

}  // namespace vulncheck::runner
