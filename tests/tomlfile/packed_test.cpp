#include <gmock/gmock.h>

#include "vulncheck/tomlfile/value.hpp"

namespace vulncheck::tomlfile {
namespace {

using testing::ElementsAre;

TEST(Packed, KeepsEveryTypeOrderAndLine) {
  const auto* text = "z = \"nul \\u0000 \\r\"\n\n[[case]]\nlist = [1, 'two']\nreal = 0.5\nyes = true\nempty = {}\n";
  const Value document = unpack(pack(parse(text, "before.toml")), "after.toml");
  EXPECT_EQ(document.entries().front().text(), std::string("nul \0 \r", 7));
  const Value& entry = document.at("case").items().at(0);
  EXPECT_THAT(entry.at("list").scalars(), ElementsAre("1", "two"));
  EXPECT_EQ(entry.at("list").items().at(0).type(), Value::Type::integer);
  EXPECT_EQ(entry.at("real").number(0, 1), 0.5);
  EXPECT_TRUE(entry.at("yes").boolean());
  EXPECT_TRUE(entry.at("empty").entries().empty());
  EXPECT_EQ(entry.at("yes").place(), "after.toml:6");
}

}  // namespace
}  // namespace vulncheck::tomlfile
