#include <gmock/gmock.h>

#include <numeric>

#include "vulncheck/adapter/client_case.hpp"
#include "vulncheck/bytes/file.hpp"

namespace vulncheck::adapter {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const ClientCorpus& built_in() {
  static const ClientCorpus corpus = load_client_corpus();
  return corpus;
}

const ClientCase& case_named(std::string_view id) {
  for (const auto& item : built_in().cases) {
    if (item.about.id == id) return item;
  }
  fail("no case is named {}", id);
}

bool passes(std::string_view id, Fields headers, Fields trailers = {}) {
  const SeenResponse seen{
      .status = 200, .headers = std::move(headers), .trailers = std::move(trailers), .body = "hello"};
  return !mismatch(case_named(id), {seen});
}

/// Lints the built-in cases together with one more, which has these keys.
Lint lint_with(const std::string& keys) {
  const bytes::ScratchFolder folder;
  bytes::write_file(folder.path() / "mine.toml",
                    "[[case]]\nid = 'mine'\ntitle = 't'\nwhy = 'w'\nlevel = 'must'\n" + keys);
  return lint({folder.path()});
}

TEST(ClientOracle, LetsLinesBeJoinedButNotReorderedOrDropped) {
  EXPECT_TRUE(passes("field/repeated", {{"x-test", "c"}, {"X-TEST", "a"}, {"X-Test", "b"}}));
  EXPECT_TRUE(passes("field/repeated", {{"X-Test", "c,a,b"}}));
  EXPECT_FALSE(passes("field/repeated", {{"X-Test", "a, b, c"}}));
  EXPECT_FALSE(passes("field/repeated", {{"X-Test", "b"}}));
}

TEST(ClientOracle, KeepsCookiesApart) {
  EXPECT_TRUE(passes("preserve/cookie-same-name", {{"Set-Cookie", "id=1; Path=/a"}, {"Set-Cookie", "id=2; Path=/b"}}));
  EXPECT_FALSE(passes("preserve/cookie-same-name", {{"Set-Cookie", "id=1; Path=/a, id=2; Path=/b"}}));
}

TEST(ClientOracle, TakesAnOctetOrItsLatin1CharacterButNoReplacement) {
  EXPECT_TRUE(passes("field/value-obs-text/0xe9", {{"X-Test", "a\351b"}}));
  EXPECT_TRUE(passes("field/value-obs-text/0xe9", {{"X-Test", "a\303\251b"}}));
  EXPECT_FALSE(passes("field/value-obs-text/0xe9", {{"X-Test", "a\357\277\275b"}}));
}

TEST(ClientOracle, TellsAnEmptyValueFromAnAbsentField) {
  EXPECT_TRUE(passes("field/value-empty/bare", {{"X-Test", ""}, {"X-After", "kept"}}));
  EXPECT_FALSE(passes("field/value-empty/bare", {{"X-After", "kept"}}));
}

TEST(ClientOracle, LetsAFoldBecomeSpacesButNotStay) {
  EXPECT_TRUE(passes("field/obs-fold/space", {{"X-Test", "a   b"}, {"X-After", "kept"}}));
  EXPECT_FALSE(passes("field/obs-fold/space", {{"X-Test", "a\r\n b"}, {"X-After", "kept"}}));
  EXPECT_FALSE(passes("field/obs-fold/space", {{"X-Test", "ab"}, {"X-After", "kept"}}));
}

TEST(ClientOracle, LetsATrailerBeKeptOrDiscardedButNotMerged) {
  EXPECT_TRUE(passes("trailer/announced", {}, {{"X-Sum", "1"}}));
  EXPECT_TRUE(passes("trailer/announced", {}));
  EXPECT_FALSE(passes("trailer/announced", {{"X-Sum", "1"}}));
  EXPECT_FALSE(passes("trailer/announced", {}, {{"X-Sum", "2"}}));
}

TEST(ClientOracle, ExcusesARefusedCodingOnlyIfItsPlainFormIsRefusedToo) {
  const ClientCorpus corpus{.cases = {case_named("coding/zstd-frames"), case_named("coding/zstd")}};
  const auto frames_status = [&](std::string_view plain_form) {
    Execution execution;
    judge_client(execution, corpus,
                 fmt::format("{}\n{}{}}}", R"({"case_id": "coding/zstd-frames", "outcome": "error"})",
                             R"({"case_id": "coding/zstd", )", plain_form));
    return execution.results.front().status;
  };
  EXPECT_EQ(frames_status(R"("outcome": "error")"), Status::passed);
  EXPECT_EQ(frames_status(R"("outcome": "response", "responses": [{"status": 200, "body": "hello"}])"), Status::failed);
}

TEST(ClientCases, SeedsGiveDifferentPiecesThatCoverTheData) {
  const auto& first = case_named("status/delivery/seed-1").script.front();
  EXPECT_NE(first.pieces, case_named("status/delivery/seed-2").script.front().pieces);
  EXPECT_EQ(std::accumulate(first.pieces.begin(), first.pieces.end(), std::size_t{0}), first.data.size());
}

TEST(ClientCases, LintFindsFaultWithACarelessCaseAndNoOther) {
  const auto found = lint_with("steps = [{ send = 'x' }]\naccept = ['timeout']");
  EXPECT_THAT(found.problems,
              testing::ElementsAre("mine: it cites nothing", HasSubstr("mine: it needs one of the tags"),
                                   HasSubstr("mine: it accepts a timeout")));
}

TEST(ClientCases, AMistakeNamesItsLine) {
  EXPECT_THAT([] { lint_with("steps = [{ send = 'x' }]\naccept = ['helo']"); },
              ThrowsMessage<Error>(HasSubstr("mine.toml:7: unknown outcome 'helo'")));
}

TEST(Execution, IsNotGreenWhenNothingIsSupported) {
  Execution execution{.kind = ReportKind::conformance, .results = {{.status = Status::unsupported}}};
  EXPECT_FALSE(succeeded(execution));
  execution.results.push_back({.status = Status::passed});
  EXPECT_TRUE(succeeded(execution));
  execution.kind = ReportKind::client;
  EXPECT_FALSE(succeeded(execution));
}

}  // namespace
}  // namespace vulncheck::adapter
