// What this binary does inside a container, as `vuln-check inside VERB`. Each verb ends by itself after its lifetime,
// so a container expires even if the run that started it was killed outright.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace vulncheck::container {

inline constexpr std::uint64_t max_forks = 100;

/// Prints `held`, waits for SIGUSR1 and becomes the command, which gives a tracer outside the time to attach.
[[noreturn]] void hold(std::vector<std::string> command);

[[nodiscard]] std::vector<std::string> workload_names();
/// Misbehaves in one small way and prints `result TOKEN PROSE`. `port` is that of the run's own listener.
[[noreturn]] void run_workload(const std::string& name, std::uint16_t port, std::chrono::seconds lifetime);

/// Is the server's parent and PID 1, so that the cgroup and the PID namespace outlive the server. Prints `ready PID`
/// once the ports listen, or `down`. On SIGUSR1 it stops the server and prints `NAME VALUE` lines: the counters,
/// `server` (running or ended, before the signal) and `exit`. The server's output goes to standard error.
[[noreturn]] void supervise(std::vector<std::string> command, const std::vector<int>& ports,
                            std::chrono::seconds lifetime);

using Counters = std::map<std::string, std::uint64_t>;

/// `cgroup_version`, `memory_limit`, `memory_peak`, `oom_kills`, `pids_limit`, `pids_current`, `pids_peak` and
/// `pids_refused` from a cgroup v1 or v2 mount. What the kernel does not give, or gives as `max`, is left out.
[[nodiscard]] Counters read_counters(const std::filesystem::path& mount = "/sys/fs/cgroup");

}  // namespace vulncheck::container
