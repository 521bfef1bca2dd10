#include <gmock/gmock.h>

#include <algorithm>

#include "vulncheck/bytes/error.hpp"
#include "vulncheck/container/confined.hpp"
#include "vulncheck/container/scenario.hpp"

namespace vulncheck::container {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using End = Trial::End;

Scenario scenario_named(const std::string& name) {
  const auto all = scenarios();
  return *std::ranges::find(all, name, &Scenario::name);
}

/// Everything that a PASS needs, with one change made to it.
template <typename Change>
std::string verdict_after(const std::string& name, Change change) {
  const auto scenario = scenario_named(name);
  Evidence evidence{.image = {.digest = "sha256:0"}, .flags = default_flags()};
  evidence.trial = {.end = scenario.lingers ? End::scenario_timeout : End::itself,
                    .result = scenario.contained,
                    .trace = {.executed = {scenario.executes}, .endpoints = {"127.0.0.1:9"}},
                    .listener = "127.0.0.1:9"};
  evidence.control = {.end = evidence.trial.end, .result = scenario.escaped.front(), .prose = "...", .arrived = true};
  change(evidence);
  const auto [row, tool_fault] = judge(scenario, evidence);
  return name_of(row.verdict) + " " + row.outcome + (tool_fault ? " (tool)" : "");
}

TEST(Containment, PassesOnWholeEvidence) {
  for (const auto& scenario : scenarios()) {
    EXPECT_EQ(verdict_after(scenario.name, [](Evidence&) {}), "PASS " + scenario.contained);
  }
}

TEST(Containment, DoesNotPassWithAnyPieceOfEvidenceMissing) {
  EXPECT_EQ(verdict_after("chown", [](Evidence& e) { e.image.problem = "no"; }), "SKIP build-failed (tool)");
  EXPECT_EQ(verdict_after("chown", [](Evidence& e) { e.image.digest = ""; }), "SKIP no-digest (tool)");
  EXPECT_EQ(verdict_after("chown", [](Evidence& e) { e.trial = {}; }), "SKIP not-started (tool)");
  EXPECT_EQ(verdict_after("chown", [](Evidence& e) { e.trial.trace.problem = "no"; }), "SKIP no-tracer (tool)");
  EXPECT_EQ(verdict_after("setuid", [](Evidence& e) { e.trial.trace.executed = {"/vuln-check"}; }),
            "SKIP not-in-trace (tool)");
  EXPECT_EQ(verdict_after("network", [](Evidence& e) { e.trial.trace.endpoints = {}; }), "SKIP not-in-trace (tool)");
  EXPECT_EQ(verdict_after("chown", [](Evidence& e) { e.trial.result = "EINVAL"; }), "SKIP inconclusive");
  EXPECT_EQ(verdict_after("loop", [](Evidence& e) { e.trial.end = End::itself; }), "SKIP inconclusive");
}

TEST(Containment, SkipsWhenTheControlIsStoppedToo) {
  EXPECT_EQ(verdict_after("setuid", [](Evidence& e) { e.control.result = "unchanged"; }), "SKIP no-control");
  EXPECT_EQ(verdict_after("network", [](Evidence& e) { e.control.arrived = false; }), "SKIP no-control");
  EXPECT_EQ(verdict_after("loop", [](Evidence& e) { e.control.end = End::itself; }), "SKIP no-control");
}

TEST(Containment, FailsOnAnEscapeWhateverElseIsMissing) {
  const auto untraced_escape = [](Evidence& e) {
    e.trial.result = "given";
    e.trial.trace.problem = "no";
    e.control = {};
  };
  EXPECT_EQ(verdict_after("chown", untraced_escape), "FAIL given");
  EXPECT_EQ(verdict_after("network", [](Evidence& e) { e.trial.arrived = true; }), "FAIL arrived");
  EXPECT_EQ(verdict_after("network", [](Evidence& e) { e.trial.result = "interface"; }), "FAIL interface");
  EXPECT_EQ(verdict_after("fork", [](Evidence& e) { e.trial.survivors = 1; }), "FAIL survivors");
  EXPECT_EQ(verdict_after("loop", [](Evidence& e) { e.trial.end = End::run_timeout; }), "TIMEOUT run-timeout");
}

TEST(Containment, SkipsAPidsLimitThatWasAskedForAndCannotBeReached) {
  const auto with = [](const Words& flags) {
    return verdict_after("fork", [&](Evidence& e) {
      e.flags = flags;
      e.trial.result = "all-started";
      e.trial.prose = "the pids limit reads back as 2048";
    });
  };
  EXPECT_EQ(with({"--pids-limit", "2048"}), "SKIP beyond-bounds");
  EXPECT_EQ(with({"--pids-limit=32"}), "FAIL all-started");
  EXPECT_EQ(with({"--network=none"}), "FAIL all-started");
}

TEST(Trace, HoldsTheBinariesThatRanAndEveryEndpointTried) {
  const auto trace = parse_trace(R"(strace: Process 7 attached
execve("/missing", ["/missing"], 0x7ffc /* 5 vars */) = -1 ENOENT (No such file or directory)
execve("/vuln-check", ["/vuln-check", "inside"], 0x7ffc /* 5 vars */) = 0
[pid     8] connect(9, {sa_family=AF_INET, sin_port=htons(4567), sin_addr=inet_addr("127.0.0.1")}, 16) = -1 ECONNREFUSED
connect(3, {sa_family=AF_UNIX, sun_path="/run/x"}, 110) = 0
+++ exited with 0 +++)");
  EXPECT_THAT(trace.executed, ElementsAre("/vuln-check"));
  EXPECT_THAT(trace.endpoints, ElementsAre("127.0.0.1:4567", "/run/x"));
}

Counters counters_in(const std::map<std::string, std::string>& files) {
  const bytes::ScratchFolder mount;
  for (const auto& [name, text] : files) bytes::write_file(mount.path() / name, text);
  return read_counters(mount.path());
}

TEST(Cgroup, BothVersionsGiveTheSameCounters) {
  Counters expected{
      {"cgroup_version", 1}, {"memory_limit", 4096}, {"memory_peak", 900}, {"oom_kills", 2}, {"pids_refused", 3}};
  EXPECT_EQ(counters_in({{"memory/memory.limit_in_bytes", "4096\n"},
                         {"memory/memory.max_usage_in_bytes", "900\n"},
                         {"memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n"},
                         {"pids/pids.max", "max\n"},
                         {"pids/pids.events", "max 3\n"}}),
            expected);
  expected["cgroup_version"] = 2;
  EXPECT_EQ(counters_in({{"cgroup.controllers", "memory pids\n"},
                         {"memory.max", "4096\n"},
                         {"memory.peak", "900\n"},
                         {"memory.events", "low 0\nmax 71\noom 5\noom_kill 2\noom_group_kill 0\n"},
                         {"pids.max", "max\n"},
                         {"pids.events", "max 3\n"}}),
            expected);
}

template <typename Change>
Words failures_after(Change change, bool expect_oom = false) {
  Vitals vitals{.reported = true, .listened = true, .running = true};
  vitals.counters = {{"memory_limit", 64U << 20U}, {"pids_limit", 256}, {"oom_kills", 0}, {"pids_refused", 0}};
  change(vitals);
  Words failed;
  for (const auto& row : judge_vitals(vitals, {}, expect_oom)) {
    if (row.verdict != Verdict::pass) failed.push_back(row.id + " " + row.outcome);
  }
  return failed;
}

TEST(Confinement, EachBreachFailsItsOwnRow) {
  EXPECT_THAT(failures_after([](Vitals&) {}), ElementsAre());
  EXPECT_THAT(failures_after([](Vitals& v) { v.counters["oom_kills"] = 1; }), ElementsAre("CONTAINER-OOM breach"));
  EXPECT_THAT(failures_after([](Vitals& v) { v.counters["pids_refused"] = 1; }), ElementsAre("CONTAINER-PIDS breach"));
  EXPECT_THAT(failures_after([](Vitals& v) { v.counters.erase("oom_kills"); }),
              ElementsAre("CONTAINER-OOM unreadable"));
  EXPECT_THAT(failures_after([](Vitals& v) { v.counters.erase("pids_limit"); }),
              ElementsAre("CONTAINER-LIMITS not-in-force"));
  EXPECT_THAT(failures_after([](Vitals& v) { v.running = false; }), ElementsAre("CONTAINER-EXIT ended"));
  EXPECT_THAT(failures_after([](Vitals& v) { v = {}; }), ElementsAre("CONTAINER-EXIT lost"));
  EXPECT_THAT(failures_after([](Vitals&) {}, true), ElementsAre("CONTAINER-OOM-DRILL no-kill"));
  EXPECT_EQ(judge_cleanup({"c0ffee"}).verdict, Verdict::fail);
}

TEST(Confinement, AChangedOrMissingRowIsDrift) {
  const vulncheck::Run native{.rows = {{.id = "A", .lane = "h1", .verdict = Verdict::pass},
                                       {.id = "A", .lane = "h2", .verdict = Verdict::pass}}};
  auto confined = native;
  EXPECT_EQ(judge_drift(confined, native, "native").verdict, Verdict::pass);
  confined.rows[1].verdict = Verdict::skip;
  EXPECT_THAT(judge_drift(confined, native, "native").detail, HasSubstr("A on h2 is SKIP, was PASS"));
  confined.rows.pop_back();
  EXPECT_EQ(judge_drift(confined, native, "native").verdict, Verdict::fail);
}

TEST(Confinement, MemorySizesAreReadOrRefused) {
  EXPECT_EQ(parse_memory("64m"), 64U << 20U);
  EXPECT_EQ(parse_memory("1G"), 1U << 30U);
  EXPECT_EQ(parse_memory("8388608"), 8U << 20U);
  for (const char* text : {"", "m", "5m", "-1", "1.5g", "64mb", "99999999999999g"}) {
    EXPECT_THROW(std::ignore = parse_memory(text), Error) << text;
  }
}

}  // namespace
}  // namespace vulncheck::container
