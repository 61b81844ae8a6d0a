// The products that `bench` and `tune` are asked to time.
#pragma once

#include <string>
#include <vector>

#include "cli/arguments.hpp"
#include "perf/workload.hpp"

namespace polygemm::cli {

struct Row {
  std::string format;
  perf::Task task;
};

/// Each shape in each format.
std::vector<Row> rows_of(const BenchArguments& arguments, const Choices& choices,
                         const DeviceInfo& device);

/// Has the planner refuse a format now, before minutes go into the others.
void require_plannable(const perf::Task& task, const verify::Machine& machine, Options options);

std::string spell_shape(const perf::Shape& shape);

}  // namespace polygemm::cli
