// Runs one row: its needs, its control, the exchange, the effect counter and the verdict.
#pragma once

#include "plan.hpp"
#include "session.hpp"

namespace vulncheck::runner {

class Examiner {
 public:
  Examiner(const corpus::Corpus& corpus, Session& session) : corpus_(corpus), session_(session) {}

  /// Plays, once each, the controls that the batches will need, and returns a row for each that got no proper answer.
  net::Task<std::vector<Row>> run_controls(const std::vector<Batch>& batches);
  /// Leaves the row as it is if the run's time ends first.
  net::Task<> examine(const corpus::Check& check, const corpus::Variant& variant, Row& row);

 private:
  net::Task<> run_control(const corpus::Check& control, std::vector<Row>& rows);
  net::Task<Transcript> exchange(const Script& script, const Transcript* control);
  /// Settles the row and returns true if the target lacks a feature among `needs`.
  bool lacks(const std::vector<std::string>& needs, Row& row) const;
  void apply_stated_limits(const Script& script, const Transcript& seen, Row& row) const;

  const corpus::Corpus& corpus_;
  Session& session_;
  std::map<const corpus::Check*, Transcript> controls_;
  const std::string word_ = nonce();
  std::size_t tokens_ = 0;
  std::size_t second_looks_ = 0;
};

/// Copies an exchange into the row as evidence.
void attach(Row& row, const Transcript& seen, const Session& session);

}  // namespace vulncheck::runner
