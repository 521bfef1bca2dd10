#include <gmock/gmock.h>

#include "vulncheck/bytes/file.hpp"
#include "vulncheck/bytes/notation.hpp"
#include "vulncheck/bytes/text.hpp"

namespace vulncheck::bytes {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Notation, EscapesWhatIsNotPrintable) { EXPECT_EQ(to_notation("a\r\n\t\\$\0\xff"s), R"(a\r\n\t\\\$\x00\xff)"); }

TEST(Notation, NeverSendsASourceLineBreakOrItsIndentation) {
  EXPECT_EQ(render("a\\r\\n\n    b\r\n\t\\x20c"), "a\r\nb c");
}

TEST(Notation, ExpandsVariablesAndNestedRepeats) {
  const Variables variables{{"n", "2"}, {"raw", "${n}\r"}};
  EXPECT_EQ(render("${repeat:${n}:<${i}${repeat:3:x}>}${raw}", {&variables}), "<0xxx><1xxx>${n}\r");
}

TEST(Notation, NamesTheMistake) {
  const Variables variables{{"authority", ""}};
  EXPECT_THAT([&] { (void)render("${autority}", {&variables}); }, ThrowsMessage<Error>(HasSubstr("mean authority")));
  EXPECT_THAT([] { (void)render("\\q"); }, ThrowsMessage<Error>(HasSubstr("unknown escape")));
  EXPECT_THAT([] { (void)render("${path"); }, ThrowsMessage<Error>(HasSubstr("closing brace")));
}

TEST(Notation, RefusesToRenderPastTheBound) {
  EXPECT_EQ(render("${repeat:1048576:a}").size(), max_rendered);
  EXPECT_THROW((void)render("${repeat:1024:${repeat:1025:a}}"), TooLarge);
}

TEST(Notation, AnExcerptStaysWithinItsLimitAndCountsTheRest) {
  const auto cut = excerpt(std::string(5000, '\0'));
  EXPECT_LE(cut.size(), evidence_limit);
  EXPECT_THAT(cut, testing::EndsWith("\\x00[cut: 3984 more bytes]"));
}

TEST(Notation, PrintableKeepsUtf8AndDefusesControls) {
  EXPECT_EQ(printable("caf\xc3\xa9 \x1b[2J \xc2\x9b \xff"), "caf\xc3\xa9 \\x1b[2J \\xc2\\x9b \\xff");
}

TEST(Text, GlobsIgnoreCaseAndBacktrack) {
  EXPECT_TRUE(glob_matches("smuggle-*/s*t", "SMUGGLE-003/short-first"));
  EXPECT_FALSE(glob_matches("SMUGGLE-00?", "SMUGGLE-003/short-first"));
}

TEST(Text, NumbersAreDigitsAndNothingElse) {
  EXPECT_EQ(to_number("007"), 7U);
  for (const auto* text : {"", "+1", "-1", "1 ", "0x1", "18446744073709551616"}) EXPECT_FALSE(to_number(text)) << text;
}

TEST(Text, AShellWordCannotBreakOutOfItsQuotes) { EXPECT_EQ(shell_word("a'; b"), R"('a'\''; b')"); }

TEST(File, WritesThroughALinkAndRefusesToReadPastTheLimit) {
  const ScratchFolder folder;
  write_file(folder.path() / "new/real", "old");
  std::filesystem::create_symlink("new/real", folder.path() / "link");
  write_file(folder.path() / "link", "fresh");
  EXPECT_EQ(read_file(folder.path() / "new/real", 5), "fresh");
  EXPECT_THROW((void)read_file(folder.path() / "link", 4), Error);
}

}  // namespace
}  // namespace vulncheck::bytes
