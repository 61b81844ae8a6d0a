// How a product is divided among a chip's systolic arrays.
#pragma once

#include <cstdint>

#include "core/base/tiling.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm::core {

/// A job is a band of rows of D by one array's width, over all of K. The arrays take them in turn.
struct ArrayJobs {
  TileGrid<std::int64_t> grid;
  std::int64_t band_rows;
  std::int64_t k_tiles;
};

void validate_chip(const systolic::Chip& chip);

int terms_per_cell(const systolic::Chip& chip, const Format& a, const Format& b);

/// The division into bands that finishes soonest. The product must not be empty.
ArrayJobs jobs_of(const systolic::Chip& chip, const systolic::Product& product, int cell_terms);

}  // namespace polygemm::core
