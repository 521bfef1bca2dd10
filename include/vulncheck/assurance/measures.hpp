// Two measures that need one probe for each server: the configuration matrix, and the reach into the fixture.
#pragma once

#include <string>
#include <vector>

#include "vulncheck/assurance/servers.hpp"
#include "vulncheck/assurance/sites.hpp"

namespace vulncheck::assurance {

/// A configuration's row in the matrix: PASS when every verdict is the reference's, SKIP when it is operational.
/// The reference's own row fails if nothing passed there, since dead servers agree too.
[[nodiscard]] Row compare_verdicts(const Server& server, const Run& probed, const Server& reference,
                                   const Run& expected);

/// One line for each row, fit for `diff`.
[[nodiscard]] std::string verdict_list(const Run& probed);

/// One row for each site, WARN where it was not reached; and with a floor above 0, a row that fails below it.
[[nodiscard]] std::vector<Row> reach_rows(const std::vector<Site>& sites, double floor_percent);
[[nodiscard]] std::vector<std::string> reach_summary(const std::vector<Site>& sites,
                                                     const std::vector<Coverage>& coverage);
/// The summary, then tables by kind and by module and the sites themselves, unreached first.
[[nodiscard]] std::string reach_text(std::vector<Site> sites, const std::vector<Coverage>& coverage);

}  // namespace vulncheck::assurance
