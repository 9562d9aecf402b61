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
    report_first(host, [&](Copy& old, bool) -> std::optional<Fault> {
      old.deliver();
      if (old.has_changed())
        return changed(old, "a copy finds it changed, at " + actor.site.text());
      if (actor.stream->follows(old.stamp) || !(is_download || old.is_download)) {
        if (is_download) old.hash.reset();  // the change that is coming is in order
        return std::nullopt;
      }
      old.hash.reset();
      return Fault{
          "race",
          {old.tensor_fact(), "First: " + old.text(), "Then: " + actor.doing(verb(is_download))}};
    });
  }

  // Comes after a copy that does not make the host wait. `host` is contiguous.
  void add(const at::Tensor& host, const Actor& actor, bool is_download) {
    const Mode chosen = mode();
    if (chosen == Mode::kOff) return;
    Copy next{actor, {}, bytes_of(host), described(host), is_download};
    if (!is_download) next.hash = std::hash<std::string_view>()(next.bytes);
    const std::lock_guard lock(*order_mutex);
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
  void check_host_access(const at::Tensor& host, const char* name, bool writes) {
    report_first(
        host,
        [&](Copy& old, bool is_certain) -> std::optional<Fault> {
          if (!old.is_download || !is_certain) return std::nullopt;
          old.was_reported = true;
          return Fault{"early read",
                       {old.tensor_fact(), "First: " + old.text(),
                        c10::str("Then: ", name, " ", verb(writes), " on the host, at ")}};
        },
        /*ends_with_site=*/true);
  }

  // Comes after it has written. Writing the same values again does no harm.
  void check_host_write(const at::Tensor& host, const char* name) {
    report_first(
        host,
        [&](Copy& old, bool) -> std::optional<Fault> {
          if (!old.has_changed()) return std::nullopt;
          return changed(old, c10::str(name, " changes it on the host, at "));
        },
        /*ends_with_site=*/true);
  }

  // Taking a NumPy view is no fault, as long as the host waits before it reads through it.
  void note_numpy_view(const at::Tensor& host) {
    const Site site = here();
    report_first(host, [&](Copy& old, bool) -> std::optional<Fault> {
      old.viewed_at = site;
      return std::nullopt;
    });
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
        if (copy.has_changed()) fault = changed(copy, "the host changes it before it waits, at ");
        return true;
      });
      is_empty_ = copies_.empty();
    }
    if (!fault) return;
    fault->facts.back() += here().text();
    fault->report();
  }

  // Comes before pinned memory is freed, which a device allows.
  void forget(std::string_view freed) {
    if (is_empty_) return;
    const std::lock_guard lock(*order_mutex);
    std::erase_if(copies_, [&](Copy& copy) {
      if (!overlap(copy.bytes, freed)) return false;
      if (copy.may_have_misled() && (!dropped_ || copy.viewed_at || !dropped_->viewed_at)) {
        dropped_ = Copy{copy.actor, {}, {}, copy.tensor, true};
        dropped_->viewed_at = copy.viewed_at;
      }
      copy.was_changed = copy.has_changed();
      copy.bytes = {};
      copy.hash.reset();
      return !copy.was_changed;
    });
  }

  // For the end of the process: a download whose poison NumPy may have read.
  std::optional<Fault> never_waited_for(bool needs_a_view) {
    const std::lock_guard lock(*order_mutex);
    const Copy* suspect = dropped_ ? &*dropped_ : nullptr;
    for (const Copy& copy : copies_) {
      if (copy.may_have_misled() && (!suspect || copy.viewed_at || !suspect->viewed_at))
        suspect = &copy;
    }
    if (!suspect || (needs_a_view && !suspect->viewed_at)) return std::nullopt;
    Fault fault{"never waited", {suspect->tensor_fact(), "First: " + suspect->text()}};
    if (suspect->viewed_at) {
      fault.facts.push_back("Then: NumPy gets a view of it, at " + suspect->viewed_at->text());
    }
    return fault;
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
    std::optional<Site> viewed_at = {};
    bool was_reported = false;
    std::optional<size_t> hash = {};  // of an upload's source
    bool was_changed = false;         // before it was freed

    std::string tensor_fact() const { return "Tensor: " + tensor + ", pinned"; }
    std::string text() const { return actor.doing(is_download ? "downloads to it" : "uploads it"); }
    char* data() const { return const_cast<char*>(bytes.data()); }

    void withhold(int poison) {
      withheld = bytes.substr(0, kMostPoison);
      std::memset(data(), poison, withheld.size());
    }
    void deliver() {
      const std::string values = std::exchange(withheld, {});
      values.copy(data(), values.size());
    }
    bool may_have_misled() const { return !withheld.empty() && !was_reported; }
    bool has_changed() const {
      return was_changed || (hash && *hash != std::hash<std::string_view>()(bytes));
    }
    bool replaces(const Copy& old) const {
      return bytes.begin() <= old.bytes.begin() && old.bytes.end() <= bytes.end() &&
             (is_download || !old.is_download) && actor.stream->follows(old.stamp);
    }
  };

  static Fault changed(Copy& upload, const std::string& how) {
    upload.hash.reset();  // so that it is reported once
    return {"early write", {upload.tensor_fact(), "First: " + upload.text(), "Then: " + how}};
  }

  // From a tensor's first byte to its last.
  static std::string_view bytes_of(const at::Tensor& host) {
    const size_t offset = host.storage_offset() * host.itemsize();
    return {static_cast<const char*>(host.storage().data()) + offset, bytes_needed(host) - offset};
  }

  static bool overlap(std::string_view a, std::string_view b) {
    return a.begin() < b.end() && b.begin() < a.end();
  }

  // Calls `look` on each copy that lies between the tensor's first byte and its last, with whether
  // the two are sure to share a byte, and reports the first fault that it returns.
  void report_first(const at::Tensor& host,
                    c10::function_ref<std::optional<Fault>(Copy&, bool)> look,
                    bool ends_with_site = false) {
    if (is_empty_ || !host.numel()) return;
    const std::string_view bytes = bytes_of(host);
    std::optional<Fault> first;
    {
      const std::lock_guard lock(*order_mutex);
      for (Copy& copy : copies_) {
        if (!overlap(copy.bytes, bytes)) continue;
        const bool is_certain = host.is_non_overlapping_and_dense() ||
                                overlap(copy.bytes, bytes.substr(0, 1)) ||
                                overlap(copy.bytes, bytes.substr(bytes.size() - 1));
        if (auto fault = look(copy, is_certain); !first) first = std::move(fault);
      }
    }
    if (!first) return;
    if (ends_with_site) first->facts.back() += here().text();
    first->report();
  }

  std::list<Copy> copies_;
  std::atomic<bool> is_empty_{true};
  std::optional<Copy> dropped_;  // a download whose target was freed with poison in it
};
inline auto* const pinned_copies = new PinnedCopies;

}  // namespace foothill::npu
