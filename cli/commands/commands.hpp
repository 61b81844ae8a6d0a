// The subcommands. main.cpp fills in their arguments; each returns the process's exit status.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "polygemm/operand.hpp"

namespace polygemm::cli {

inline constexpr int success = 0;
inline constexpr int failed_check = 1;
inline constexpr int bad_input_status = 2;

/// Words that several commands take. An empty one means the default.
struct Choices {
  std::string a_format{};
  std::string b_format{};
  std::string out_format{};
  std::string accuracy{};
  std::string emulation{};
  std::string backend{};
  std::string target{};
  std::string kernel{};
  std::string scale_rule{};
  bool no_saturate = false;
  bool unscaled = false;
  bool after_selftest = false;
  bool json = false;
};

/// For the systolic backend.
struct ChipArguments {
  std::string array;
  std::optional<int> arrays;
  std::optional<double> clock_mhz;
  bool step = false;
};

struct GemmArguments {
  std::string a;
  std::string b;
  std::string c;
  std::string output;
  std::string alpha = "1";
  std::string beta;
  bool transpose_a = false;
  bool transpose_b = false;
  bool conjugate_a = false;
  bool conjugate_b = false;
  bool check = false;
  ChipArguments chip;
};

struct QuantizeArguments {
  std::string input;
  std::string output;
  std::string format;
  std::string name;
  bool transpose = false;
  std::optional<std::uint64_t> stochastic_seed;
  Rotation rotation;
};

struct PlanArguments {
  std::string shape;
  std::int64_t batch = 1;
};

struct SystolicArguments {
  std::string shape;
  std::int64_t batch = 1;
  std::string format;
  std::string svg;
  ChipArguments chip;
};

struct BenchArguments {
  std::string shapes_file;
  std::vector<std::string> shapes;
  std::vector<std::string> groups;
  std::vector<std::string> formats;
  std::vector<std::string> data;
  std::string stored_format;
  std::string layout;
  double beta = 0;
  bool sweep = false;
  std::optional<int> first;
  bool peer = false;
  bool quantize = false;
  bool energy = false;
  std::optional<double> seconds;
  unsigned data_seed = 0;
  std::string batching = "strided";  ///< For `tune`.
  std::string baseline;
  std::string output;

  [[nodiscard]] bool names_shapes() const {
    return !shapes_file.empty() || !shapes.empty() || sweep;
  }
};

struct ReportArguments {
  std::vector<std::string> results;
  std::vector<std::string> targets;
  BenchArguments products;  ///< To predict, beside those of the results.
  bool draws_ratios = false;
  std::string output;
};

struct LadderArguments {
  std::string shape;
  std::string output;
};

struct RunArguments {
  std::vector<std::string> command;
  std::string report;
  bool has_wide_integers = false;
};

int run_gemm(const GemmArguments& arguments, const Choices& choices);
int run_plan(const PlanArguments& arguments, const Choices& choices);
int run_formats(const std::string& spelling, const Choices& choices);
int run_quantize(const QuantizeArguments& arguments, const Choices& choices);
int run_dequantize(const QuantizeArguments& arguments, const Choices& choices);
int run_systolic(const SystolicArguments& arguments, const Choices& choices);
int run_info(const Choices& choices);
int run_selftest(const Choices& choices, double patience_seconds);
int run_bench(const BenchArguments& arguments, const Choices& choices);
int run_report(const ReportArguments& arguments, const Choices& choices);
int run_targets(const std::string& name, const Choices& choices);
int run_tune(const BenchArguments& arguments, const Choices& choices);
int run_ladder(const LadderArguments& arguments, const Choices& choices);
int run_demo(const Choices& choices);
int run_program(const RunArguments& arguments);

}  // namespace polygemm::cli
