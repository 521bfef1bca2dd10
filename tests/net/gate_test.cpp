#include <gtest/gtest.h>

#include "vulncheck/net/budget.hpp"
#include "vulncheck/net/gate.hpp"

namespace vulncheck::net {
namespace {

TEST(SafetyGate, RefusesEveryHostButTheThreeExactOnes) {
  for (const auto* url :
       {"http://host.invalid", "http://127.0.0.2", "http://127.1", "http://2130706433", "http://0.0.0.0",
        "http://localhost.", "http://localhost.host.invalid", "http://127.0.0.1.host.invalid",
        "http://[::ffff:127.0.0.1]", "http://[::1%lo]", "http://[::1]x", "http://::1", "http://",
        "http://host.invalid/://localhost", "http://host.invalid#localhost"}) {
    EXPECT_THROW((void)vet_url(url), Refusal) << url;
  }
}

TEST(SafetyGate, RefusesUserinfoOtherSchemesAndBadPorts) {
  for (const auto* url : {"http://me@localhost", "http://localhost:80@host.invalid", "ftp://localhost",
                          "ws://localhost", "localhost:0", "localhost:65536", "localhost:80x"}) {
    EXPECT_THROW((void)vet_url(url), Refusal) << url;
  }
}

TEST(SafetyGate, TakesUrlsAsPeopleTypeThem) {
  EXPECT_EQ(vet_url("localhost:3000").text(), "http://localhost:3000");
  EXPECT_EQ(vet_url(" HTTPS://LocalHost/ ").text(), "https://localhost:443");
  EXPECT_EQ(vet_url("[::1]:81/App/#top").text(), "http://[::1]:81/App/");
}

TEST(SafetyGate, KeepsRequestLineBreakersOutOfThePath) { EXPECT_THROW((void)vet_url("localhost/a\r\nb"), Error); }

TEST(SafetyGate, RefusesANameIfAnyOfItsAddressesIsNotLoopback) {
  EXPECT_NO_THROW(vet_addresses("localhost", {"127.0.1.1", "::1"}));
  EXPECT_THROW(vet_addresses("localhost", {"127.0.0.1", "192.0.2.1"}), Refusal);
  EXPECT_THROW(vet_addresses("localhost", {}), Refusal);
}

TEST(ConnectionBudget, CapsConnectionsAtOnceAndInTotal) {
  ConnectionBudget budget(2, 3);
  const Lease first = budget.lease();
  {
    const Lease second = budget.lease();
    EXPECT_THROW((void)budget.lease(), Error);
  }
  EXPECT_NO_THROW((void)budget.lease());
  EXPECT_THROW((void)budget.lease(), Error);
  EXPECT_EQ(budget.peak(), 2U);
}

}  // namespace
}  // namespace vulncheck::net
