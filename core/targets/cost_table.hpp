// The fitted constants of the cost model. costs.ini has a table of them for each architecture, and
// says what each one means. The file in POLYGEMM_COSTS may give them other values.
#pragma once

#include <string_view>
#include <unordered_map>

namespace polygemm::core {

struct CostTable {
  std::string_view architecture;
  const CostTable* like = nullptr;  ///< It lends the constants that this one does not give.
  std::unordered_map<std::string_view, double> own{};

  /// Throws if there is no such constant.
  double operator[](std::string_view key) const;
};

/// A table, with the constants that every plan reads looked up once. Those of a family of kernels
/// are read from `table` when the kernels' descriptors are made.
struct Costs {
  const CostTable& table;

  double host_time_per_launch = table["host.time_per_launch"];
  double host_time_per_pack = table["host.time_per_pack"];
  double host_exposed_share = table["host.exposed_share"];
  double load_off_line_slowdown = table["load.off_line_slowdown"];
  double load_off_sector_slowdown = table["load.off_sector_slowdown"];
  double load_stranded_share = table["load.stranded_share"];
  double memory_processors_per_reader = table["memory.processors_per_reader"];
  double memory_most_repeats = table["memory.most_repeats"];
  double memory_channel_conflict_penalty = table["memory.channel_conflict_penalty"];
  double split_k_spilled_share = table["split_k.spilled_share"];
  double split_k_penalty_per_round = table["split_k.penalty_per_round"];
  double reduction_memory_slowdown = table["reduction.memory_slowdown"];
  double reduction_latency_cycles = table["reduction.latency_cycles"];
  double reduction_cycles_per_output = table["reduction.cycles_per_output"];
  double reduction_cycles_per_split = table["reduction.cycles_per_split"];
  double pack_cycles_per_row = table["pack.cycles_per_row"];
  double pack_f16_folding_slowdown = table["pack.f16_folding_slowdown"];
  double block_least_wait_share = table["block.least_wait_share"];
  double epilogue_residue_slowdown = table["epilogue.residue_slowdown"];
  double emulation_pack_slowdown = table["emulation.pack_slowdown"];
  double emulation_combine_slowdown = table["emulation.combine_slowdown"];
  double emulation_row_statistics_slowdown = table["emulation.row_statistics_slowdown"];
  double emulation_launch_slowdown = table["emulation.launch_slowdown"];
};

/// An architecture that has no table, and so no kernels, gets the first.
const Costs& costs_of(std::string_view architecture);

}  // namespace polygemm::core
