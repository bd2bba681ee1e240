// The words and tables that the text and the HTML report share.

#ifndef SUMAC_CLIENT_LOAD_SUMMARY_H_
#define SUMAC_CLIENT_LOAD_SUMMARY_H_

#include <string>
#include <vector>

#include "client/load/figures.h"

namespace sumac::load {

// Its cells are on one line, and not escaped. The first column is of names, the others of numbers.
struct Table {
  // The first is the head.
  std::vector<std::vector<std::string>> rows;
  // Whether the last column is of sentences.
  bool ends_in_words = false;
};

// "sum of float32[1024, 1024] over axes [1], unary".
std::string WorkText(const Work& work);
// The same, or "a mix of 3 kinds of request".
std::string WorkText(const Options& options);

// "open loop at 100 a second (even) for 10 s, 4 connections to each of 2 replicas".
std::string LoadText(const Report& report);

// What a sweep found, in a sentence.
std::string SweepText(const Report& report);

// "1.5 GiB/s".
std::string ByteRateText(const Report& report);

// "-" if there are too few samples for that figure.
std::string FigureText(const Distribution& times, double Distribution::* figure);

Table LatencyTable(const Figures& figures);
Table PhaseTable(const Figures& figures);
Table MixTable(const Report& report);
Table ServerTable(const Report& report);
Table ReplicaTable(const Figures& figures);
Table CodeTable(const Figures& figures);
// In the order of the rates.
Table SweepTable(const Report& report);

std::vector<const Figures*> RunsByRate(const Report& report);

}  // namespace sumac::load

#endif  // SUMAC_CLIENT_LOAD_SUMMARY_H_
