// A thread-safe cache that forgets its least recently used entry when it is full.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

namespace mk {

template <typename Value>
class Cache {
 public:
  explicit Cache(size_t capacity) : capacity_(capacity) {}

  // `make` runs unlocked, since it may compile for a second. Two threads may both run it.
  template <typename Make>
  std::shared_ptr<const Value> get(const std::string& key, Make&& make) {
    if (auto found = find(key)) return found;
    auto value = std::make_shared<const Value>(make());
    std::lock_guard lock(mutex_);
    if (!index_.contains(key)) {
      entries_.emplace_front(key, value);
      index_.emplace(entries_.front().first, entries_.begin());
    }
    if (entries_.size() > capacity_) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return value;
  }

  void clear() {
    std::lock_guard lock(mutex_);
    index_.clear();
    entries_.clear();
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<const Value>>>;

  std::shared_ptr<const Value> find(const std::string& key) {
    std::lock_guard lock(mutex_);
    auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  size_t capacity_;
  std::mutex mutex_;
  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

// Appends the bytes of plain values to a cache key.
template <typename... Values>
void append(std::string& key, const Values&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

}  // namespace mk
