#include "perf/peer.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace polygemm::perf {
namespace {

/// A vendor has two libraries, and either may be the faster on a product.
class VendorPeer final : public Peer {
 public:
  using Open = std::unique_ptr<Peer> (*)(const verify::Machine&);

  VendorPeer(const verify::Machine& machine, Open open_lt, Open open_plain)
      : lt_(open_lt(machine)), name_(lt_->name()) {
    try {
      plain_ = open_plain(machine);
      name_ += " and " + plain_->name();
    } catch (const Error& error) {
      name_ += std::string(" alone (") + error.what() + ")";
    }
  }

  [[nodiscard]] std::string name() const override { return name_; }

  std::vector<Routine> routines_for(const Task& task, const Call& sample,
                                    const Liberties& liberties) override {
    std::vector<Routine> all;
    if (plain_) all = plain_->routines_for(task, sample, liberties);
    std::ranges::move(lt_->routines_for(task, sample, liberties), std::back_inserter(all));
    return all;
  }

 private:
  std::unique_ptr<Peer> lt_;
  std::unique_ptr<Peer> plain_;
  std::string name_;
};

}  // namespace

std::unique_ptr<Peer> open_peer(const DeviceInfo& device, const verify::Machine& machine) {
  if (machine.queue().platform == Platform::host) return open_blas(device.processors);
#ifdef POLYGEMM_HAS_CUBLASLT
  if (device.backend == "cuda")
    return std::make_unique<VendorPeer>(machine, nvidia::open_lt, nvidia::open_plain);
#endif
#ifdef POLYGEMM_HAS_HIPBLASLT
  if (device.backend == "hip")
    return std::make_unique<VendorPeer>(machine, amd::open_lt, amd::open_plain);
#endif
  throw Error(ErrorCode::unsupported,
              "this build has no peer for the " + device.backend +
                  " backend; leave out --peer, or build with the headers of cuBLASLt or hipBLASLt");
}

}  // namespace polygemm::perf
