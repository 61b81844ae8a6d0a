#include "perf/peer.hpp"

namespace polygemm::perf {

std::unique_ptr<Peer> open_peer(const DeviceInfo& device, const verify::Machine& machine) {
  if (machine.queue().platform == Platform::host) return open_blas(device.processors);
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
