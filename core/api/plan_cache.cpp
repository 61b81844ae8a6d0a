#include "core/api/plan_cache.hpp"

#include <algorithm>
#include <list>

#include "core/base/lifetime.hpp"
#include "core/routes/tree.hpp"

namespace polygemm::core {
namespace {

/// All that a tree depends on, and the tree.
struct CachedTree {
  Call form;
  Site site;
  Options options;
  RoutePtr root;
};

}  // namespace

RoutePtr cached_tree(const Site& site, const Call& call, const Options& options) {
  constexpr std::size_t most_trees = 64;
  const Call form = form_of(call);
  Options own = options;
  own.workspace.data = nullptr;
  own.epilogue = {};
  auto& recent = per_thread<std::list<CachedTree>>();
  const auto entry = std::ranges::find_if(recent, [&](const CachedTree& known) {
    return known.form == form && known.site == site && known.options == own;
  });
  if (entry != recent.end()) {
    recent.splice(recent.begin(), recent, entry);
    return entry->root;
  }
  recent.push_front({form, site, own, plan_call(site, form, own)});
  // This function holds a reference to the call's placement, which the cache outlives.
  recent.front().site.failure_of = nullptr;
  if (recent.size() > most_trees) recent.pop_back();
  return recent.front().root;
}

}  // namespace polygemm::core
