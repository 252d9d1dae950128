// A testbench written by nestfuse. It calls the design on varied data, and exits with 0 if each call
// leaves what the MLIR left. Results must match bit for bit, except that any NaN matches any other,
// and that a float whose sums were reassociated must lie within the error bound of any order.
// An HLS simulation (Bambu's, or any with NF_HLS_SIMULATION defined) makes only the first calls, and
// there floats that depend on a math library call may be NF_ULPS off.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// CONSTANTS

#ifdef __BAMBU_SIM__
#include <mdpi/mdpi_user.h>
#define NF_HLS_SIMULATION
#define NF_DECLARE_SIZE m_param_alloc
#else
#define NF_DECLARE_SIZE(position, bytes)
#endif
#ifdef NF_HLS_SIMULATION
#define NF_CALLS NF_SIMULATED_CALLS
#define NF_TOLERANCE NF_ULPS
#else
#define NF_CALLS NF_ALL_CALLS
#define NF_TOLERANCE 0
#endif
#ifdef __cplusplus
#define NF_EXTERN extern "C"
#else
#define NF_EXTERN
#endif

typedef struct {
  const char *name;
  void *data;
  long cells, side; // `side` is that of a square matrix.
  int bytes, bits;
  bool is_float, is_scalar;
  const uint64_t *pool; // The ends of the type's range, and the kernel's constants with their neighbours.
  uint64_t infinity;    // Its bits, for a float.
} nf_port;

// The cells of one port in one call. Chances are out of 256.
typedef struct {
  uint64_t seed, least, span, diagonal;
  unsigned shifts;
  bool signs;
  unsigned held, pooled, first_choice, choices;
  const char *given; // The user's own cells, if there are any.
} nf_recipe;

// Cells that are checked alike: each against a word or between two, all against one digest, or not at all.
typedef enum { NF_EXACT, NF_CLOSE, NF_BETWEEN, NF_DIGEST, NF_ANY } nf_kind;
typedef struct {
  nf_kind kind;
  long cells;
} nf_run;

typedef struct {
  int call;
  long failures;
  const nf_run *run;
  const uint64_t *word;
} nf_progress;

static uint64_t nf_mix(uint64_t word) {
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9u;
  word = (word ^ word >> 27) * 0x94d049bb133111ebu;
  return word ^ word >> 31;
}

static uint64_t nf_random(uint64_t *state) { return nf_mix(*state += 0x9e3779b97f4a7c15u); }
static uint64_t nf_mask(const nf_port *port) { return UINT64_MAX >> (64 - port->bits); }
static uint64_t nf_sign(const nf_port *port) { return (uint64_t)1 << (port->bits - 1); }

static uint64_t nf_fresh_word(const nf_port *port, const nf_recipe *recipe, uint64_t dice, uint64_t draw) {
  if (dice % 256 < recipe->pooled) return port->pool[recipe->first_choice + draw % recipe->choices];
  const uint64_t distance = recipe->span == UINT64_MAX ? draw : draw % (recipe->span + 1);
  const uint64_t word = recipe->least + (distance >> (dice >> 16) % (recipe->shifts + 1));
  if (!recipe->signs || !(dice >> 8 & 1)) return word;
  return port->is_float ? word ^ nf_sign(port) : 0 - word;
}

// The bits above a narrow integer's width are left 0, so a design must extend the sign itself.
static void nf_fill(const nf_port *port, const nf_recipe *recipe) {
  uint64_t state = recipe->seed, word = 0;
  if (recipe->given) {
    memcpy(port->data, recipe->given, port->cells * port->bytes);
    return;
  }
  for (long at = 0; at < port->cells; at++) {
    const uint64_t dice = nf_random(&state), draw = nf_random(&state);
    if (at == 0 || dice % 256 >= recipe->held) word = nf_fresh_word(port, recipe, dice >> 8, draw);
    const bool is_diagonal = recipe->diagonal && at % (port->side * port->side) % (port->side + 1) == 0;
    const uint64_t cell = (is_diagonal ? recipe->diagonal : word) & nf_mask(port);
    memcpy((char *)port->data + at * port->bytes, &cell, port->bytes);
  }
}

static void nf_fill_all(const nf_port *ports, const nf_recipe *recipes) {
  for (int at = 0; at < NF_PORTS; at++) nf_fill(ports + at, recipes + at);
}

// Every NaN reads as all ones.
static uint64_t nf_read(const nf_port *port, long at) {
  uint64_t word = 0;
  memcpy(&word, (const char *)port->data + at * port->bytes, port->bytes);
  return port->is_float && (word & ~nf_sign(port)) > port->infinity ? nf_mask(port) : word & nf_mask(port);
}

static bool nf_is_close(const nf_port *port, uint64_t found, uint64_t wanted) {
  const uint64_t sign = nf_sign(port), x = found & ~sign, y = wanted & ~sign;
  // A 16-bit float is rounded from an f32, so it is at most one place off.
  const uint64_t tolerance = port->bits == 16 ? 1 : NF_TOLERANCE;
  return NF_TOLERANCE && ((found ^ wanted) & sign ? x + y : x > y ? x - y : y - x) <= tolerance;
}

static void nf_check_cells(const nf_port *port, long first, nf_progress *now) {
  for (long at = first; at < first + now->run->cells; at++) {
    const uint64_t found = nf_read(port, at), wanted = *now->word++;
    if (found == wanted || (now->run->kind == NF_CLOSE && nf_is_close(port, found, wanted))) continue;
    if (!now->failures++)
      printf("ERROR: after call %d, cell %ld of %s holds 0x%llx, but the MLIR gives 0x%llx\n", now->call + 1, at,
             port->name, (unsigned long long)found, (unsigned long long)wanted);
  }
}

// Floats compare as these numbers do. A NaN is below them all.
static int64_t nf_rank(const nf_port *port, uint64_t word) {
  return word & nf_sign(port) ? -(int64_t)(word & ~nf_sign(port)) : (int64_t)word;
}

static void nf_check_bounds(const nf_port *port, long first, nf_progress *now) {
  for (long at = first; at < first + now->run->cells; at++) {
    const uint64_t found = nf_read(port, at), least = *now->word++, greatest = *now->word++;
    if (nf_rank(port, least) <= nf_rank(port, found) && nf_rank(port, found) <= nf_rank(port, greatest)) continue;
    if (!now->failures++)
      printf("ERROR: after call %d, cell %ld of %s holds 0x%llx, but any order of the sums gives 0x%llx to 0x%llx\n",
             now->call + 1, at, port->name, (unsigned long long)found, (unsigned long long)least,
             (unsigned long long)greatest);
  }
}

static void nf_check_digest(const nf_port *port, long first, nf_progress *now) {
  const long end = first + now->run->cells;
  uint64_t digest = 0;
  for (long at = first; at < end; at++) digest = nf_mix(digest + nf_read(port, at) + 1);
  if (digest != *now->word++ && !now->failures++)
    printf("ERROR: after call %d, cells %ld to %ld of %s are not all as the MLIR gives them\n", now->call + 1, first,
           end - 1, port->name);
}

static void nf_check_all(const nf_port *ports, nf_progress *now) {
  for (const nf_port *port = ports; port < ports + NF_PORTS; port++) {
    for (long first = 0; first < port->cells && !port->is_scalar; first += now->run++->cells) {
      if (now->run->kind == NF_DIGEST) nf_check_digest(port, first, now);
      else if (now->run->kind == NF_BETWEEN) nf_check_bounds(port, first, now);
      else if (now->run->kind != NF_ANY) nf_check_cells(port, first, now);
    }
  }
}

static int nf_verdict(const nf_progress *now) {
  if (now->failures) printf("FAIL: call %d of %d is wrong\n", now->call, NF_CALLS);
  else printf("PASS\n");
  return now->failures != 0;
}
