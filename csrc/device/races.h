// Remembers which streams have touched each block of memory, and finds two kinds of race: between
// two launches, and between a launch and the next owner of a block that was freed under it.
// The caller holds `order_mutex` throughout, unless a function says otherwise.
#pragma once

#include <c10/util/SmallVector.h>

#include <deque>

#include "faults.h"
#include "footprint.h"
#include "ordering.h"

namespace foothill::npu {

// What a launch does with one of its tensors. The bits are those of `Use` in launches.py.
struct Use {
  bool reads = true, writes = false;
  bool is_by_index = false;  // it touches a part of the tensor, and values decide which

  bool operator==(const Use&) const = default;
  static Use from_bits(int64_t bits) { return {bool(bits & 1), bool(bits & 2), bool(bits & 4)}; }
};
constexpr Use kOverwrite{.reads = false, .writes = true};

struct Operand {
  const char* name;  // in the operator's schema
  at::Tensor tensor;
  Use use;
};

// A launch, as a message names it.
struct Actor {
  const char* name;
  Stream* stream;
  Site site;

  std::string doing(std::string_view what) const {
    return c10::str(name, " ", what, " on ", stream->name(), ", at ", site.text());
  }
};

inline const char* verb(bool writes) { return writes ? "writes it" : "reads it"; }

struct Access {
  Actor actor;
  Stamp stamp;
  Footprint footprint;
  Use use;

  std::string text() const { return actor.doing(verb(use.writes)); }

  // Whether the result is sure to depend on which of the two runs first.
  bool conflicts_with(const Access& other) const {
    if (!use.writes && !other.use.writes) return false;
    if (use.is_by_index) return !other.use.is_by_index && other.footprint.covers(footprint);
    return other.use.is_by_index ? footprint.covers(other.footprint)
                                 : footprint.overlaps(other.footprint);
  }

  // Whether all that conflicts with `other` conflicts with this too.
  bool includes(const Access& other) const {
    if (other.use.writes && !use.writes) return false;
    return use.is_by_index ? other.use.is_by_index && footprint == other.footprint
                           : footprint.covers(other.footprint);
  }
};

// A block that was freed while another stream than its owner might still be using it.
struct FreedInUse {
  Access access;
  std::string tensor;
  const Stream* owner;
  size_t bytes;
  uint64_t number;  // later ones have higher numbers
};
inline auto* const freed_in_use = new std::deque<FreedInUse>;
inline std::atomic<uint64_t> last_freed_number{0};

// What has happened to one block. Past the bounds here, the oldest records are forgotten, which can
// hide a race but never invent one.
class History {
 public:
  // Needs no mutex. `bytes` is 0 for memory that a device's allocator would not have reused.
  explicit History(size_t bytes) : bytes_(bytes) {}

  // An earlier access that `next` conflicts with, and that its stream has not waited for.
  const Access* find_race(const Access& next) const {
    Stream& stream = *next.actor.stream;
    for (const Access& old : accesses_) {
      if (stream.follows(old.stamp) || !next.conflicts_with(old)) continue;
      if (stream.group.empty() || stream.group != old.actor.stream->group) return &old;
      stream.clock.add(old.stamp);  // a group's calls keep their order where they share memory
    }
    return nullptr;
  }

  void add(Access&& next, const at::Tensor& tensor) {
    const Stream& stream = *next.actor.stream;
    // Most often a stream repeats its last access.
    if (Access* last = accesses_.empty() ? nullptr : &accesses_.back();
        last && last->actor.stream == &stream && last->use == next.use &&
        last->footprint == next.footprint) {
      last->actor = next.actor;
      last->stamp = next.stamp;
      return;
    }
    const auto is_needless = [&](const Access& old) {
      return host_clock->covers(old.stamp) ||
             (stream.clock.covers(old.stamp) && next.includes(old));
    };
    accesses_.erase(std::remove_if(accesses_.begin(), accesses_.end(), is_needless),
                    accesses_.end());
    if (accesses_.size() == kMostAccesses) {
      // A busy stream forgets its own past, and not another's one access.
      const auto is_own = [&](const Access& old) { return old.actor.stream == &stream; };
      const auto own = std::ranges::find_if(accesses_, is_own);
      accesses_.erase(own == accesses_.end() ? accesses_.begin() : own);
    }
    if (needs_recording(stream) && shared_tensor_.empty()) shared_tensor_ = described(tensor);
    accesses_.push_back(std::move(next));
  }

  // Tensor.record_stream: the allocator will wait for this stream before it reuses the block.
  void record_stream(const Stream& stream) {
    if (!std::ranges::count(recorded_, &stream)) recorded_.push_back(&stream);
  }

  // Takes the mutex itself.
  void note_free() {
    if (shared_tensor_.empty() || !bytes_) return;
    const std::lock_guard lock(*order_mutex);
    for (const Access& access : accesses_) {
      const auto has_waited = [&](const Stream* stream) { return stream->follows(access.stamp); };
      if (!needs_recording(*access.actor.stream) || has_waited(owner_)) continue;
      if (std::ranges::any_of(recorded_, has_waited)) continue;
      if (freed_in_use->size() == kMostAccesses) freed_in_use->pop_front();
      freed_in_use->push_back({access, shared_tensor_, owner_, bytes_, ++last_freed_number});
    }
    accesses_.clear();
  }

  // Called for each write. At the first, finds a freed block that a device might have handed out
  // again as this one, and that is still in use.
  std::optional<Fault> find_reuse(const Actor& writer) {
    if (std::exchange(was_written_, true) || freed_in_use->empty() || !bytes_) return std::nullopt;
    std::erase_if(*freed_in_use,
                  [](const auto& old) { return old.owner->follows(old.access.stamp); });
    const auto found = std::ranges::find_if(*freed_in_use, [&](const FreedInUse& old) {
      return old.owner == owner_ && old.number <= made_after_ && fits_in(old.bytes) &&
             !writer.stream->follows(old.access.stamp);
    });
    if (found == freed_in_use->end()) return std::nullopt;
    Fault fault{"reuse",
                {c10::str("Tensor: ", found->tensor, ", which was made on ", owner_->name()),
                 "First: " + found->access.text(),
                 "Then: it is freed, and " + writer.doing("writes new memory")}};
    freed_in_use->erase(found);
    return fault;
  }

 private:
  static constexpr size_t kMostAccesses = 256;

  // A device's allocator rounds sizes up, and keeps small blocks apart from large ones.
  bool fits_in(size_t freed_bytes) const {
    constexpr size_t kSmallest = 256, kLargestSmall = 1 << 20;
    return bytes_ <= std::max(freed_bytes, kSmallest) &&
           (bytes_ <= kLargestSmall) == (freed_bytes <= kLargestSmall);
  }

  // Collectives and their futures record their own tensors.
  bool needs_recording(const Stream& stream) const {
    return &stream != owner_ && stream.pool() == Pool::kProgram;
  }

  const Stream* const owner_ = &current_stream();
  const uint64_t made_after_ = last_freed_number;
  const size_t bytes_;
  bool was_written_ = false;
  c10::SmallVector<Access, 1> accesses_;
  std::vector<const Stream*> recorded_;
  std::string shared_tensor_;  // its description, once another stream than the owner has used it
};

}  // namespace foothill::npu
