// A testbench written by nestfuse. It exits with 0 if the design leaves what the MLIR left.
// Results must match bit for bit, except that any NaN matches any other. In HLS simulation (Bambu's,
// or with NF_HLS_SIMULATION defined), floats that depend on a math library call may be NF_ULPS off.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#ifdef __BAMBU_SIM__
#include <mdpi/mdpi_user.h>
#define NF_HLS_SIMULATION
#endif
#ifdef __cplusplus
#define NF_EXTERN extern "C"
#else
#define NF_EXTERN
#endif

// CONSTANTS

typedef struct {
  const char *name;
  void *data;
  long cells;
  int bytes, bits, is_float;
  uint32_t seed;
} nf_port;

typedef enum { NF_KEPT, NF_EXACT, NF_CLOSE, NF_ANY } nf_kind;
typedef struct {
  nf_kind kind;
  long cells;
} nf_run;

// The bits of a port's next input cell.
static inline uint64_t nf_draw(const nf_port *port, uint32_t *state) {
  *state = *state * NF_MULTIPLIER + NF_INCREMENT;
  const uint32_t draw = *state >> (32 - NF_DRAW_BITS);
  const double wide = NF_FLOAT((double)draw / (1 << NF_DRAW_BITS));
  const float narrow = (float)wide;
  const int64_t whole = (int64_t)((uint64_t)NF_INTEGER(draw) << (64 - port->bits)) >> (64 - port->bits);
  const int64_t integer = port->bits == 1 ? whole & 1 : whole;
  const void *cell = !port->is_float ? (const void *)&integer : port->bytes == 4 ? (const void *)&narrow : &wide;
  uint64_t bits = 0;
  memcpy(&bits, cell, port->bytes);
  return bits;
}

static inline void nf_fill(const nf_port *port, int position) {
  uint32_t state = port->seed;
  for (long at = 0; at < port->cells; at++) {
    const uint64_t bits = nf_draw(port, &state);
    memcpy((char *)port->data + at * port->bytes, &bits, port->bytes);
  }
#ifdef __BAMBU_SIM__
  m_param_alloc(position, (port->cells ? port->cells : 1) * port->bytes);
#endif
  (void)position;
}

static inline bool nf_matches(const nf_port *port, nf_kind kind, uint64_t found, uint64_t wanted) {
  if (kind == NF_ANY || found == wanted) return true;
  if (!port->is_float) return false;
  const uint64_t sign = (uint64_t)1 << (port->bits - 1);
  const uint64_t infinity = port->bytes == 4 ? 0x7f800000u : 0x7ff0000000000000u;
  const uint64_t x = found & ~sign, y = wanted & ~sign;
  if (x > infinity || y > infinity) return x > infinity && y > infinity;
#ifdef NF_HLS_SIMULATION
  if (kind == NF_CLOSE) return ((found ^ wanted) & sign ? x + y : x > y ? x - y : y - x) <= NF_ULPS;
#endif
  return false;
}

// Counts the wrong cells of a port, and prints the first.
static inline long nf_check(const nf_port *port, const nf_run *run, const uint64_t *expected) {
  uint32_t state = port->seed;
  long at = 0, wrong = 0;
  for (; run->cells; run++) {
    for (const long end = at + run->cells; at < end; at++) {
      uint64_t found = 0, wanted = nf_draw(port, &state);
      if (run->kind == NF_EXACT || run->kind == NF_CLOSE) wanted = *expected++;
      memcpy(&found, (const char *)port->data + at * port->bytes, port->bytes);
      if (!nf_matches(port, run->kind, found, wanted) && !wrong++)
        printf("ERROR: cell %ld of %s holds 0x%llx, but the MLIR gives 0x%llx\n", at, port->name,
               (unsigned long long)found, (unsigned long long)wanted);
    }
  }
  return wrong;
}

static inline int nf_verdict(long wrong) {
  if (wrong) printf("FAIL: %ld cells differ\n", wrong);
  else printf("PASS\n");
  return wrong != 0;
}
