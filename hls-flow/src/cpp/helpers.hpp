// Rounds towards minus infinity.
template <typename T> static inline T nf_floor_div(T a, T b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

// Never negative, for a positive divisor.
template <typename T> static inline T nf_mod(T a, T b) { return a % b < 0 ? a % b + b : a % b; }

template <typename T> static inline T nf_min(T a, T b) { return a < b ? a : b; }
template <typename T> static inline T nf_max(T a, T b) { return a > b ? a : b; }

template <typename To, typename From> static inline To nf_bitcast(From from) {
  union { From from; To to; } both;
  both.from = from;
  return both.to;
}

// The least or the greatest of two floats, with -0 below +0. It compares bits, so it needs no float unit.
enum nf_side { nf_least, nf_greatest };
enum nf_nan { nf_nan_loses, nf_nan_wins };
template <typename Bits, typename Float> static inline Float nf_extreme(Float a, Float b, nf_side side, nf_nan nan) {
  const Bits magnitude = (Bits)(sizeof(Bits) == 4 ? INT32_MAX : INT64_MAX);
  const Bits infinity = (Bits)(sizeof(Bits) == 4 ? 0x7f800000 : 0x7ff0000000000000);
  const Bits x = nf_bitcast<Bits>(a), y = nf_bitcast<Bits>(b);
  const bool above = (x < 0 ? x ^ magnitude : x) > (y < 0 ? y ^ magnitude : y);
  const bool first = (x & magnitude) > infinity   ? nan == nf_nan_wins
                     : (y & magnitude) > infinity ? nan == nf_nan_loses
                                                  : above == (side == nf_greatest);
  return first ? a : b;
}

// Hardware cannot tell, so only a simulation in software checks this.
#if !defined(__SYNTHESIS__) && !defined(__BAMBU__)
#include <stdio.h>
#include <stdlib.h>
static void nf_require_apart(const void *a, uintptr_t a_bytes, const void *b, uintptr_t b_bytes, const char *names) {
  if ((uintptr_t)a + a_bytes <= (uintptr_t)b || (uintptr_t)b + b_bytes <= (uintptr_t)a) return;
  fprintf(stderr, "ERROR: %s overlap, but this design needs them to be separate arrays. "
                  "To call it in place, optimise it with `--interface axi`, and with no mark of separation.\n", names);
  abort();
}
#else
#define nf_require_apart(...)
#endif

// A bf16 is held as its bits.
static inline float nf_from_bf16(uint16_t bits) { return nf_bitcast<float>((uint32_t)bits << 16); }

// An f16 is held as its bits. Every one is a normal float, or zero.
static inline float nf_from_f16(uint16_t bits) {
  const uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7fff;
  const int shift = magnitude < 0x400 ? __builtin_clz(magnitude | 1) - 21 : 0;
  const uint32_t rebias = magnitude >= 0x7c00 ? 224 : 112 - shift;
  return nf_bitcast<float>(magnitude == 0 ? sign : sign | ((magnitude << shift << 13) + (rebias << 23)));
}

// The bits of a float, rounded to a narrower format. Each format is the widths of its exponent and its fraction.
enum nf_rounding { nf_nearest_even, nf_downward, nf_upward, nf_toward_zero, nf_nearest_away };
template <int FromExponent, int FromFraction, int Exponent, int Fraction, typename Bits>
static inline Bits nf_narrow(Bits bits, nf_rounding mode) {
  const Bits one = 1, infinity = ((one << Exponent) - 1) << Fraction;
  const Bits sign = bits >> (FromExponent + FromFraction), low = bits & ((one << FromFraction) - 1);
  const int top = (1 << FromExponent) - 1, field = (int)(bits >> FromFraction) & top;
  const Bits significand = field == 0 ? low : low | one << FromFraction;
  const int binade = (field == 0 ? 0 : field - 1) - ((1 << FromExponent) - (1 << Exponent)) / 2;
  const int wanted = FromFraction - Fraction - (binade < 0 ? binade : 0);
  const int shift = wanted > FromFraction + 2 ? FromFraction + 2 : wanted;
  const bool nearest = mode == nf_nearest_even || mode == nf_nearest_away;
  const bool outward = mode == (sign ? nf_downward : nf_upward);
  const Bits unit = one << shift, tie = mode == nf_nearest_even ? significand >> shift & 1 : 1;
  const Bits nudge = nearest ? unit / 2 - 1 + tie : outward ? unit - 1 : 0;
  const Bits rounded = ((Bits)(binade < 0 ? 0 : binade) << Fraction) + ((significand + nudge) >> shift);
  const Bits limit = nearest || outward ? infinity : infinity - 1;
  const Bits special = low == 0 ? infinity : infinity | one << (Fraction - 1);
  return sign << (Exponent + Fraction) | (field == top ? special : rounded > limit ? limit : rounded);
}

static inline uint16_t nf_to_f16(float x, nf_rounding mode = nf_nearest_even) { return nf_narrow<8, 23, 5, 10>(nf_bitcast<uint32_t>(x), mode); }
static inline uint16_t nf_to_f16(double x, nf_rounding mode = nf_nearest_even) { return nf_narrow<11, 52, 5, 10>(nf_bitcast<uint64_t>(x), mode); }

static inline uint16_t nf_to_bf16(float x, nf_rounding mode = nf_nearest_even) { return nf_narrow<8, 23, 8, 7>(nf_bitcast<uint32_t>(x), mode); }
static inline uint16_t nf_to_bf16(double x, nf_rounding mode = nf_nearest_even) { return nf_narrow<11, 52, 8, 7>(nf_bitcast<uint64_t>(x), mode); }

static inline float nf_to_f32(double x, nf_rounding mode) { return nf_bitcast<float, uint32_t>(nf_narrow<11, 52, 8, 23>(nf_bitcast<uint64_t>(x), mode)); }

// Hardware cannot stop, so only a simulation in software checks an assertion.
#if !defined(__SYNTHESIS__) && !defined(__BAMBU__)
#include <stdio.h>
#include <stdlib.h>
static void nf_assert(bool holds, const char *message) {
  if (holds) return;
  fprintf(stderr, "ERROR: an assertion failed: %s\n", message);
  abort();
}
#else
#define nf_assert(...)
#endif

// To a tool it is an ordinary local array. In software it would crowd the stack.
#if defined(__SYNTHESIS__) || defined(__BAMBU__) || defined(__NESTFUSE__)
#define nf_off_stack
#else
#define nf_off_stack static
#endif

// A task is a plain call. With -DNF_THREADS it is a thread, and no FIFO holds more than its depth.
#ifdef NF_THREADS
#include "nestfuse_threads.h"
#else
#define nf_tasks
#define nf_depth(fifos, depth)
#define nf_task(call) call
#define nf_task_after(tasks, call) call
#endif

// A line buffer is read before it is first written, though nothing uses those values. It is no state.
#ifdef __NESTFUSE__
#define nf_static
#else
#define nf_static static
#endif

// A memory is built only as wide as its numbers. Software holds them in a standard type.
#ifdef __SYNTHESIS__
#include <ap_int.h>
#define nf_narrow_type(exact, standard) exact
#else
#define nf_narrow_type(exact, standard) standard
#endif
