// A thread-safe cache that forgets its least recently used entry when it is full.
#pragma once

#include <functional>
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
  // The newest entry stays even if it alone has more than `max_bytes`.
  explicit Cache(size_t capacity, size_t max_bytes = SIZE_MAX)
      : capacity_(capacity), max_bytes_(max_bytes) {}

  // `make` runs unlocked, since it may compile for a second. Two threads may both run it.
  template <typename Make, typename Bytes = size_t (*)(const Value&)>
  std::shared_ptr<const Value> get(
      const std::string& key, Make&& make, Bytes bytes = [](const Value&) { return size_t(0); }) {
    if (auto found = find(key)) return found;
    auto value = std::make_shared<const Value>(make());
    std::lock_guard lock(mutex_);
    if (!index_.contains(key)) {
      entries_.emplace_front(key, value);
      index_.emplace(entries_.front().first, entries_.begin());
      bytes_ += std::invoke(bytes, *value);
    }
    while (entries_.size() > capacity_ || (bytes_ > max_bytes_ && entries_.size() > 1)) {
      bytes_ -= std::invoke(bytes, *entries_.back().second);
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return value;
  }

  void clear() {
    std::lock_guard lock(mutex_);
    index_.clear();
    entries_.clear();
    bytes_ = 0;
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

  size_t capacity_, max_bytes_, bytes_ = 0;
  std::mutex mutex_;
  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

// Makes each value once for as long as someone holds it, and holds none itself.
template <typename Value>
class SharedValues {
 public:
  template <typename Make>
  std::shared_ptr<const Value> get(const std::string& key, Make&& make) {
    std::unique_lock lock(mutex_);
    if (auto found = values_[key].lock()) return found;
    lock.unlock();
    auto value = std::make_shared<const Value>(make());
    lock.lock();
    std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
    values_[key] = value;
    return value;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Value>> values_;
};

// Appends the bytes of plain values to a cache key.
template <typename... Values>
void append(std::string& key, const Values&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof(values)), ...);
}

}  // namespace mk
