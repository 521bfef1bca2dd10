#include "vulncheck/differential/request.hpp"

#include <gtest/gtest.h>

#include <map>

namespace vulncheck::differential {
namespace {

std::string wire_form(const Request& request) { return bytes_of(notation_of(request, "POST"), "a:1", "/"); }

TEST(DifferentialRequest, APlainOneIsValidAndItsLengthCoversTheInnerRequest) {
  EXPECT_EQ(wire_form({.shape = Shape::length}),
            "POST / HTTP/1.1\r\nHost: a:1\r\nContent-Length: 29\r\n\r\nGET / HTTP/1.1\r\nhost: a:1\r\n\r\n");
  EXPECT_EQ(wire_form({.shape = Shape::chunked}),
            "POST / HTTP/1.1\r\nHost: a:1\r\nTransfer-Encoding: chunked\r\n\r\na\r\n0123456789\r\n0\r\n\r\n");
}

TEST(DifferentialRequest, EveryDrawnOneRendersDeviatesAndHasANameOfItsOwn) {
  std::mt19937_64 random(1);
  std::map<std::string, std::string> by_name;
  for (int drawn = 0; drawn < 1000; ++drawn) {
    const auto request = draw(random);
    const auto bytes = wire_form(request);
    EXPECT_NE(bytes, wire_form({.shape = request.shape})) << name_of(request);
    EXPECT_EQ(by_name.emplace(name_of(request), bytes).first->second, bytes) << name_of(request);
  }
  EXPECT_GT(by_name.size(), 700);
}

}  // namespace
}  // namespace vulncheck::differential
