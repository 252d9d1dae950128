// hls::stream: a queue between two parts of a design.

#ifndef NESTFUSE_HLS_STREAM_H
#define NESTFUSE_HLS_STREAM_H

#ifdef __NESTFUSE__
// The position of the next item that is written or read.
extern "C" long long __nestfuse_next(void *stream, bool is_write);
// It is an error to reach this.
extern "C" bool __nestfuse_refuse(const char *what);
#elif defined(NF_THREADS)
#include "nestfuse_threads.h"
#else
#include <deque>
#include <stdio.h>
#include <stdlib.h>
#endif

namespace hls {
template <typename T, int Depth = 0> class stream;

#ifdef __NESTFUSE__
template <typename T> class __attribute__((annotate("nestfuse.stream"))) stream<T, 0> {
  // nestfuse gives it a cell for each item that is ever written.
  T items[1];
  long long written, taken;

public:
  T read() { return items[__nestfuse_next(this, false)]; }
  void write(const T &item) { items[__nestfuse_next(this, true)] = item; }
  bool empty() const { return __nestfuse_refuse("asking whether a stream is empty, which depends on timing,"); }
  bool full() const { return __nestfuse_refuse("asking whether a stream is full, which depends on timing,"); }
  unsigned size() const { return __nestfuse_refuse("asking for the size of a stream, which depends on timing,"); }
#elif defined(NF_THREADS)
template <typename T> class stream<T, 0> {
public:
  nestfuse::fifo<T> items;

  T read() { return items.pop(); }
  void write(const T &item) { items.push(item); }
  bool empty() const { return items.size() == 0; }
  bool full() const { return false; }
  unsigned size() const { return items.size(); }
#else
template <typename T> class stream<T, 0> {
  std::deque<T> items;

public:
  T read() {
    if (items.empty()) {
      fputs("ERROR: an empty hls::stream is read\n", stderr);
      abort();
    }
    const T item = items.front();
    items.pop_front();
    return item;
  }
  void write(const T &item) { items.push_back(item); }
  bool empty() const { return items.empty(); }
  bool full() const { return false; }
  unsigned size() const { return items.size(); }
#endif

  stream() {}
  stream(const char *) {}
  stream(const stream &) = delete;
  stream &operator=(const stream &) = delete;
  void read(T &item) { item = read(); }
  void operator>>(T &item) { item = read(); }
  void operator<<(const T &item) { write(item); }
  bool read_nb(T &item) { return !empty() && (read(item), true); }
  bool write_nb(const T &item) { return !full() && (write(item), true); }
};

template <typename T, int Depth> class stream : public stream<T, 0> {
#ifdef __NESTFUSE__
  // nestfuse reads the depth from this.
  struct {
  } nestfuse_places[Depth];
#endif

public:
  stream() {}
  stream(const char *) {}
};
} // namespace hls

#endif
