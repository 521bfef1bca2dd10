// A profile's manifest, its routes on the loopback server, and the judging of an adapter's observations.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "vulncheck/adapter/client_case.hpp"
#include "vulncheck/adapter/harness.hpp"
#include "vulncheck/profiles/cases.hpp"
#include "vulncheck/profiles/origin.hpp"

namespace vulncheck::profiles {

[[nodiscard]] std::string manifest(Profile profile, const std::vector<Case>& cases, adapter::Layout layout);

/// Serves /typed-fields.json, /structured-fields.json, /user-agent.json or /cache.json.
[[nodiscard]] adapter::Route manifest_route(Profile profile, std::function<std::vector<Case>()> cases);
/// Serves /workflow/. `origin` is called for each such request.
[[nodiscard]] adapter::Route workflow_route(std::function<Origin&()> origin);

/// Fills the execution's results from observation JSONL. A workflow passes only if `origin` saw it run.
void judge(adapter::Execution& execution, const std::vector<Case>& cases, std::string_view observations,
           const Origin& origin, const std::vector<std::string>& unselected = {});

}  // namespace vulncheck::profiles
