// Detection power: which rows stop passing when a server makes one known mistake, and which checks never do.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "vulncheck/assurance/servers.hpp"

namespace vulncheck::assurance {

/// A row that passes on the unchanged server and not on a mutant.
struct Flip {
  /// From the strongest evidence to the weakest.
  enum class Kind {
    failed,    ///< Its own oracle failed it.
    warned,    ///< Its own oracle warned, which --strict fails.
    hung,      ///< Its own oracle met silence.
    leaked,    ///< Its exchange passed and left a residual.
    indirect,  ///< The canary died or its control got no proper answer, as under any broken server.
  };
  std::string key;
  std::string check;
  Kind kind = Kind::indirect;

  [[nodiscard]] bool direct() const { return kind != Kind::indirect; }
  [[nodiscard]] bool by_own_oracle() const { return kind <= Kind::hung; }
};

struct Mutant {
  Server server;
  runner::Settings settings;
  bool ran = false;
  std::string error;
  std::vector<Flip> flips;    ///< The strongest first.
  std::vector<Flip> decided;  ///< Rows that are SKIP on the unchanged server: witnesses, but not detections.
  Row row;
};

/// The keys of the rows that detect each mutant, kept in a file so that a later run can try only those.
using Record = std::map<std::string, std::set<std::string>>;

[[nodiscard]] Record load_record(const std::string& file);
[[nodiscard]] std::string record_text(const Record& record);

/// Limits the settings to these rows and their lanes. Returns the keys that name no row of the corpus.
std::vector<std::string> select_rows(runner::Settings& settings, const corpus::Corpus& corpus,
                                     const std::set<std::string>& keys);

class Mutation {
 public:
  /// `clean` is the probe of the unchanged server. Only its PASS rows can flip.
  Mutation(const corpus::Corpus& corpus, const Run& clean, std::vector<Mutant> mutants);

  /// Probes every mutant. False if a signal ended it.
  [[nodiscard]] bool run(std::size_t at_once, const std::function<void(std::size_t done)>& on_progress);

  /// One row for each mutant, PASS when a direct row flips, and notes on the checks.
  void report(Run& run) const;
  [[nodiscard]] std::string text() const;

  /// Drops what this run disproved, and adds rows until each mutant and each check that can be has one.
  void update(Record& record) const;

 private:
  [[nodiscard]] Run probe(const Mutant& mutant) const;
  void judge(Mutant& mutant, const Attempt& attempt) const;
  /// For each check, the flip that best shows its oracle at work, and on which mutant.
  [[nodiscard]] std::map<std::string, std::pair<const Mutant*, const Flip*>> witnesses() const;
  [[nodiscard]] std::vector<std::string> unwitnessed(bool must) const;
  [[nodiscard]] std::vector<std::string> summary() const;

  const corpus::Corpus& corpus_;
  std::set<std::string> passing_;
  std::set<std::string> undecided_;
  std::map<std::string, bool> is_must_;  ///< For each check that the unchanged server was probed with.
  std::vector<Mutant> mutants_;
};

}  // namespace vulncheck::assurance
