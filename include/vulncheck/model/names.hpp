// The enumerations that cases, configuration and reports spell out, and their spellings.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vulncheck/bytes/text.hpp"

namespace vulncheck {

enum class Lane { h1, https1, h2, h2c };
enum class Level { must, should, may, limit, policy };
enum class Severity { info, low, medium, high, critical };
enum class Tier { quick, lengthy };
enum class Verdict { pass, warn, fail, timeout, skip, known, fixed };

/// The spellings of an enumeration, in the order of its values.
constexpr auto spellings(Lane /*unused*/) { return std::array{"h1", "https1", "h2", "h2c"}; }
constexpr auto spellings(Level /*unused*/) { return std::array{"must", "should", "may", "limit", "policy"}; }
constexpr auto spellings(Severity /*unused*/) { return std::array{"info", "low", "medium", "high", "critical"}; }
constexpr auto spellings(Tier /*unused*/) { return std::array{"quick", "long"}; }
constexpr auto spellings(Verdict /*unused*/) {
  return std::array{"PASS", "WARN", "FAIL", "TIMEOUT", "SKIP", "KNOWN", "FIXED"};
}

template <typename Enum>
[[nodiscard]] std::string name_of(Enum value) {
  return spellings(Enum{}).at(static_cast<std::size_t>(value));
}

template <typename Enum>
[[nodiscard]] std::vector<std::string> names_of() {
  constexpr auto names = spellings(Enum{});
  return {names.begin(), names.end()};
}

/// The value with that spelling, in any letter case.
template <typename Enum>
[[nodiscard]] std::optional<Enum> named(std::string_view name) {
  constexpr auto names = spellings(Enum{});
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (bytes::same_ignoring_case(names.at(index), name)) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

inline constexpr std::array all_lanes{Lane::h1, Lane::https1, Lane::h2, Lane::h2c};
[[nodiscard]] constexpr bool uses_tls(Lane lane) { return lane == Lane::https1 || lane == Lane::h2; }
[[nodiscard]] constexpr bool uses_h2(Lane lane) { return lane == Lane::h2 || lane == Lane::h2c; }
/// Whether the verdict turns a run red.
[[nodiscard]] constexpr bool fails(Verdict verdict) { return verdict == Verdict::fail || verdict == Verdict::timeout; }

}  // namespace vulncheck
