// Matching events against outcomes, and the words for both.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "vulncheck/oracle/judge.hpp"

namespace vulncheck::oracle {

using Events = std::vector<const Event*>;

/// Why the event does not meet the condition, or nothing if it does.
[[nodiscard]] std::optional<std::string> breach_of(const Condition& condition, const Event& event,
                                                   const Profile& profile, const Transcript& seen);

/// A refusal is a refusal even when the reset that follows it cuts its content short.
[[nodiscard]] bool is_final_response(const Event& event);

[[nodiscard]] std::string token_of(const Events& events);
[[nodiscard]] std::string narrate(const Events& events);

}  // namespace vulncheck::oracle
