// The fitted constants of the cost model. costs.ini has a table of them for each architecture, and
// says what each one means. The file in POLYGEMM_COSTS may give them other values.
#pragma once

#include <array>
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

/// The strided kernels are fitted to each product, so every plan reads their constants.
struct StridedCosts {
  struct Loop {
    double start_cycles;
    double memory_slowdown;
    double missed_share;
  };

  /// Those of the fitted loop that differ for 16-bit elements.
  struct Fitted {
    double stage_cycles;
    double cycles_per_output;
    double read_latency_cycles;
    double stage_latency_cycles;
    double output_latency_cycles;
    double tile_latency_cycles;
    double copy_cycles;
    double strided_store_slowdown;
    double unaligned_store_bytes;
  };

  const CostTable& table;

  /// In the order of `StridedLoop`.
  std::array<Loop, 4> loops{{
      {table["fitted.start_cycles"], table["fitted.memory_slowdown"], table["fitted.missed_share"]},
      {table["vector.start_cycles"], table["vector.memory_slowdown"], 0},
      {table["tiny.start_cycles"], table["tiny.memory_slowdown"], 0},
      {table["vector.start_cycles"], table["interleaved.memory_slowdown"],
       table["interleaved.missed_share"]},
  }};
  Fitted wider{table["fitted.stage_cycles"],          table["fitted.cycles_per_output"],
               table["fitted.read_latency_cycles"],   table["fitted.stage_latency_cycles"],
               table["fitted.output_latency_cycles"], table["fitted.tile_latency_cycles"],
               table["fitted.copy_cycles"],           table["fitted.strided_store_slowdown"],
               table["fitted.unaligned_store_bytes"]};
  Fitted halves{table["halves.stage_cycles"],          table["halves.cycles_per_output"],
                table["halves.read_latency_cycles"],   table["halves.stage_latency_cycles"],
                table["halves.output_latency_cycles"], table["halves.tile_latency_cycles"],
                table["halves.copy_cycles"],           table["halves.strided_store_slowdown"],
                table["halves.unaligned_store_bytes"]};
  double half_cycles_per_read = table["halves.cycles_per_read"];
  double off_line_bytes = table["fitted.off_line_bytes"];
  double off_sector_bytes = table["fitted.off_sector_bytes"];
  double bytes_per_line = table["fitted.bytes_per_line"];
  double cycles_per_loaded_byte = table["fitted.cycles_per_loaded_byte"];
  double copies_per_pass = table["fitted.copies_per_pass"];
  double load_latency_cycles = table["fitted.load_latency_cycles"];
  double ring_latency_cycles = table["fitted.ring_latency_cycles"];
  double lists_slowdown = table["fitted.lists_slowdown"];
  double math_slowdown = table["fitted.math_slowdown"];
  double fma_slowdown = table["fitted.fma_slowdown"];
  double odd_wave_share = table["fitted.odd_wave_share"];
  double cycles_per_stored_byte = table["fitted.cycles_per_stored_byte"];
  double mirrored_copies = table["fitted.mirrored_copies"];
  double hermitian_copies = table["fitted.hermitian_copies"];
  double mirrored_slowdown = table["fitted.mirrored_slowdown"];
  double strided_store_bytes = table["fitted.strided_store_bytes"];
  double vector_cycles_per_load = table["vector.cycles_per_load"];
  double vector_math_slowdown = table["vector.math_slowdown"];
  double vector_cycles_per_word = table["vector.cycles_per_word"];
  double vector_block_cycles = table["vector.block_cycles"];
  double vector_latency_cycles = table["vector.latency_cycles"];
  double vector_arrival_cycles = table["vector.arrival_cycles"];
  double vector_join_cycles = table["vector.join_cycles"];
  double vector_join_cycles_per_byte = table["vector.join_cycles_per_byte"];
  double vector_load_slowdown = table["vector.load_slowdown"];
  double uncoalesced_slowdown = table["vector.uncoalesced_slowdown"];
  double tiny_cycles_per_input = table["tiny.cycles_per_input"];
  double tiny_cycles_per_half = table["tiny.cycles_per_half"];
  double tiny_cycles_per_output = table["tiny.cycles_per_output"];
  double tiny_cycles_per_read_byte = table["tiny.cycles_per_read_byte"];
  double tiny_block_cycles = table["tiny.block_cycles"];
  double tiny_latency_cycles = table["tiny.latency_cycles"];
  double tiny_term_latency_cycles = table["tiny.term_latency_cycles"];
  double interleaved_bytes_per_piece = table["interleaved.bytes_per_piece"];
  double interleaved_bytes_per_unaligned_piece = table["interleaved.bytes_per_unaligned_piece"];
  double interleaved_cycles_per_read_byte = table["interleaved.cycles_per_read_byte"];
  double interleaved_cycles_per_input = table["interleaved.cycles_per_input"];
  double interleaved_cycles_per_loaded_byte = table["interleaved.cycles_per_loaded_byte"];
  double interleaved_cycles_per_output = table["interleaved.cycles_per_output"];
  double interleaved_latency_cycles = table["interleaved.latency_cycles"];
};

/// A table, with the constants that every plan reads looked up once. Those of a family of kernels
/// are read from `table` when the kernels' descriptors are made.
struct Costs {
  const CostTable& table;

  double host_time_per_launch = table["host.time_per_launch"];
  double host_time_per_pack = table["host.time_per_pack"];
  double host_time_for_sums = table["host.time_for_sums"];
  double host_exposed_share = table["host.exposed_share"];
  double load_off_line_slowdown = table["load.off_line_slowdown"];
  double load_off_sector_slowdown = table["load.off_sector_slowdown"];
  double load_mn_major_slowdown = table["load.mn_major_slowdown"];
  double load_mn_major_partial_share = table["load.mn_major_partial_share"];
  double load_padded_box_slowdown = table["load.padded_box_slowdown"];
  double load_stranded_share = table["load.stranded_share"];
  double memory_processors_per_reader = table["memory.processors_per_reader"];
  double memory_most_repeats = table["memory.most_repeats"];
  double memory_kept_bytes = table["memory.kept_bytes"];
  double memory_drift_steps = table["memory.drift_steps"];
  double memory_channel_conflict_penalty = table["memory.channel_conflict_penalty"];
  double split_k_spilled_share = table["split_k.spilled_share"];
  double split_k_penalty_per_round = table["split_k.penalty_per_round"];
  double reduction_memory_slowdown = table["reduction.memory_slowdown"];
  double reduction_latency_cycles = table["reduction.latency_cycles"];
  double reduction_cycles_per_output = table["reduction.cycles_per_output"];
  double reduction_cycles_per_split = table["reduction.cycles_per_split"];
  double reduction_deep_cycles_per_thread = table["reduction.deep_cycles_per_thread"];
  double pack_cycles_per_row = table["pack.cycles_per_row"];
  double pack_f16_folding_slowdown = table["pack.f16_folding_slowdown"];
  double block_least_wait_share = table["block.least_wait_share"];
  double epilogue_empty_rows_share = table["epilogue.empty_rows_share"];
  double epilogue_residue_slowdown = table["epilogue.residue_slowdown"];
  double skinny_fixed_share = table["skinny.fixed_share"];
  double emulation_pack_slowdown = table["emulation.pack_slowdown"];
  double emulation_combine_slowdown = table["emulation.combine_slowdown"];
  double emulation_strassen_slowdown = table["emulation.strassen_slowdown"];
  double emulation_2m_combine_slowdown = table["emulation.2m_combine_slowdown"];
  double emulation_cycles_per_term = table["emulation.cycles_per_term"];
  double emulation_row_statistics_slowdown = table["emulation.row_statistics_slowdown"];
  double emulation_cycles_per_row = table["emulation.cycles_per_row"];
  double emulation_launch_slowdown = table["emulation.launch_slowdown"];
  StridedCosts strided{table};
};

/// An architecture that has no table, and so no kernels, gets the first.
const Costs& costs_of(std::string_view architecture);

}  // namespace polygemm::core
