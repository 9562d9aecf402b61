// Copies to and from pinned memory that the host has not waited for.
//
// The host can reach that memory in ways that nothing here sees, as through NumPy. So a download's
// values are kept aside, with poison in their place, until the host waits. An upload's source is
// hashed, and compared then. host_watch.h catches the accesses that go through PyTorch at once.
#pragma once

#include <list>
#include <string_view>

#include "poison.h"

namespace foothill::npu {

class PinnedCopies {
 public:
  // Comes before any copy between the device and `host`.
  void check(const at::Tensor& host, const Actor& actor, bool is_download) {
    auto fault = first_fault(host, [&](Copy& old) {
      old.deliver();
      std::optional<Fault> found = old.find_change("another copy finds it changed");
      if (!found && (is_download || old.is_download) && old.meets(host) &&
          !actor.stream->follows(old.stamp)) {
        found = old.fault(
            "race", c10::str(actor.name, " ", verb(is_download), " on ", actor.stream->name()));
      }
      if (is_download) old.hash.reset();  // the change that is coming is not the host's
      return found;
    });
    report_here(fault);
  }

  // Comes after a copy that does not make the host wait. `host` is contiguous.
  void add(const at::Tensor& host, const Actor& actor, bool is_download) {
    const Mode chosen = mode();
    if (chosen == Mode::kOff) return;
    Copy next{actor, {}, bytes_of(host), described(host), is_download};
    if (!is_download) next.hash = std::hash<std::string_view>()(next.bytes);
    const std::lock_guard lock(*order_mutex);
    next.number = ++last_number_;
    next.stamp = actor.stream->clock.advance(actor.stream->index);
    std::erase_if(copies_, [&](const Copy& old) { return next.replaces(old); });
    if (copies_.size() == kMostCopies) {
      copies_.front().deliver();
      copies_.pop_front();
    }
    if (is_download && chosen == Mode::kRefuse) next.withhold(poison_byte(host.scalar_type()));
    copies_.push_back(std::move(next));
    is_empty_ = false;
  }

  // Comes before the host itself reads or writes `host`, in the operator of that name.
  void check_host_access(const at::Tensor& host, const char* name, Use use) {
    auto fault = first_fault(host, [&](Copy& old) -> std::optional<Fault> {
      if (!old.is_download || !(use.is_by_index ? old.covers(host) : old.meets(host))) return {};
      return old.fault("early read", c10::str(name, " ", verb(use.writes), " on the host"));
    });
    report_here(fault);
  }

  // Comes after it has written. Writing the same values again does no harm.
  void check_host_write(const at::Tensor& host, const char* name) {
    auto fault = first_fault(host, [&](Copy& old) {
      return old.find_change(c10::str(name, " changes it on the host"));
    });
    report_here(fault);
  }

  // Taking a NumPy view is no fault, as long as the host waits before it reads through it. Returns
  // the number of the download that is filling `host`, or 0.
  int64_t note_view(const at::Tensor& host) {
    const Site site = here();
    int64_t number = 0;
    first_fault(host, [&](Copy& old) -> std::optional<Fault> {
      if (old.is_download && old.covers(host)) {
        old.viewed_at = site;
        number = old.number;
      }
      return {};
    });
    return number;
  }

  // A view that ends before its download does can only have been read too early.
  void note_end_of_view(const at::Tensor& host, int64_t number) {
    const auto fault = first_fault(host, [&](Copy& old) -> std::optional<Fault> {
      if (old.number != number) return {};
      return old.fault("early view", "NumPy gets a view of it, at " + old.viewed_at.text());
    });
    if (fault) fault->report();
  }

  // Comes after each wait of the host's, and ends the copies that it covered.
  void settle() {
    if (is_empty_) return;
    std::optional<Fault> fault;
    {
      const std::lock_guard lock(*order_mutex);
      std::erase_if(copies_, [&](Copy& copy) {
        if (!host_clock->covers(copy.stamp)) return false;
        copy.deliver();
        if (auto found = copy.find_change("the host changes it before it waits")) fault = found;
        return true;
      });
      is_empty_ = copies_.empty();
    }
    report_here(fault);
  }

  // Comes before pinned memory is freed, which a device allows.
  void forget(std::string_view freed) {
    if (is_empty_) return;
    const std::lock_guard lock(*order_mutex);
    std::erase_if(copies_, [&](Copy& copy) {
      if (!overlap(copy.bytes, freed)) return false;
      copy.was_changed = copy.has_changed();
      copy.bytes = {};
      copy.hash.reset();
      return !copy.was_changed;
    });
  }

  bool is_empty() const { return is_empty_; }

 private:
  // Past this, the oldest is taken to have ended.
  static constexpr size_t kMostCopies = 1024;

  struct Copy {
    Actor actor;
    Stamp stamp;
    std::string_view bytes;  // on the host
    std::string tensor;
    bool is_download;

    std::string withheld = {};  // a download's first values
    int64_t number = 0;
    Site viewed_at = {};
    std::optional<size_t> hash = {};  // of an upload's source
    bool was_changed = false;         // before it was freed

    Fault fault(const char* kind, const std::string& then) const {
      const std::string first = actor.doing(is_download ? "downloads to it" : "uploads it");
      return {kind, {"Tensor: " + tensor + ", pinned", "First: " + first, "Then: " + then}};
    }

    // Whether it is sure to share a byte with a tensor that lies around it, or to hold all of it.
    bool meets(const at::Tensor& host) const {
      const std::string_view span = bytes_of(host);
      return host.is_non_overlapping_and_dense() || overlap(bytes, span.substr(0, 1)) ||
             overlap(bytes, span.substr(span.size() - 1));
    }
    bool covers(const at::Tensor& host) const { return holds(bytes, bytes_of(host)); }

    char* data() const { return const_cast<char*>(bytes.data()); }

    void withhold(int poison) {
      withheld = bytes.substr(0, kMostPoison);
      std::memset(data(), poison, withheld.size());
    }
    void deliver() {
      const std::string values = std::exchange(withheld, {});
      values.copy(data(), values.size());
    }
    bool has_changed() const {
      return was_changed || (hash && *hash != std::hash<std::string_view>()(bytes));
    }
    // Each change is found once.
    std::optional<Fault> find_change(const std::string& how) {
      if (!has_changed()) return {};
      hash.reset();
      return fault("early write", how);
    }
    bool replaces(const Copy& old) const {
      return !old.was_changed && holds(bytes, old.bytes) && (is_download || !old.is_download) &&
             actor.stream->follows(old.stamp);
    }
  };

  // From a tensor's first byte to its last.
  static std::string_view bytes_of(const at::Tensor& host) {
    const size_t offset = host.storage_offset() * host.itemsize();
    return {static_cast<const char*>(host.storage().data()) + offset, bytes_needed(host) - offset};
  }

  static bool overlap(std::string_view a, std::string_view b) {
    return a.begin() < b.end() && b.begin() < a.end();
  }

  static bool holds(std::string_view whole, std::string_view part) {
    return whole.begin() <= part.begin() && part.end() <= whole.end();
  }

  // Calls `look` on each copy that lies between the tensor's first byte and its last.
  std::optional<Fault> first_fault(const at::Tensor& host,
                                   c10::function_ref<std::optional<Fault>(Copy&)> look) {
    if (is_empty_ || !host.numel()) return {};
    const std::string_view bytes = bytes_of(host);
    std::optional<Fault> first;
    const std::lock_guard lock(*order_mutex);
    for (Copy& copy : copies_) {
      if (!overlap(copy.bytes, bytes)) continue;
      if (auto fault = look(copy); !first) first = std::move(fault);
    }
    return first;
  }

  // The running line is found last, since that takes the GIL.
  static void report_here(std::optional<Fault>& fault) {
    if (!fault) return;
    fault->facts.back() += ", at " + here().text();
    fault->report();
  }

  std::list<Copy> copies_;
  std::atomic<bool> is_empty_{true};
  int64_t last_number_ = 0;
};
inline auto* const pinned_copies = new PinnedCopies;

}  // namespace foothill::npu
