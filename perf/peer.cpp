#include "perf/peer.hpp"

namespace polygemm::perf {

std::unique_ptr<Peer> open_peer(const DeviceInfo& device,
                                [[maybe_unused]] const verify::Machine& machine) {
#ifdef POLYGEMM_HAS_CUBLASLT
  if (device.backend == "cuda") return open_cublaslt(machine);
#endif
#ifdef POLYGEMM_HAS_HIPBLASLT
  if (device.backend == "hip") return open_hipblaslt(machine);
#endif
  throw Error(ErrorCode::unsupported,
              "this build has no peer for the " + device.backend +
                  " backend; leave out --peer, or build with the headers of cuBLASLt or hipBLASLt");
}

}  // namespace polygemm::perf
