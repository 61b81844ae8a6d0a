// A program that uses a BLAS in ways that the standard frowns on, and minds its own state.
// blas_program_test.py runs one scene of it with and without the drop-in, and compares what it
// prints.
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

void dgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
            const void*, const int*, const void*, const int*, const double*, void*, const int*);
void cblas_dgemm(int, int, int, int, int, int, double, const void*, int, const void*, int, double,
                 void*, int);

enum { side = 6, count = side * side };

static double a[count], b[count], c[count];

static jmp_buf* on_bad_argument;

void xerbla_(const char* routine, const int* position) {
  printf("%.5s rejects argument %d\n", routine, *position);
  if (on_bad_argument != NULL) longjmp(*on_bad_argument, 1);
}

/// Small integers, so that no product rounds.
static void fill(void) {
  for (int index = 0; index < count; ++index) {
    a[index] = index % 5 - 2;
    b[index] = index % 7 - 3;
    c[index] = index % 3;
  }
}

static void print(const void* matrix) {
  double values[count];
  memcpy(values, matrix, sizeof values);
  for (int index = 0; index < count; ++index) printf("%g ", values[index] + 0.0);
  printf("\n");
}

/// C = 2 A B - C, in the corner of that side.
static void multiply(int extent, const void* first, const void* second, void* result) {
  const int leading = side;
  const double alpha = 2, beta = -1;
  dgemm_("N", "N", &extent, &extent, &extent, &alpha, first, &leading, second, &leading, &beta,
         result, &leading);
}

static void no_terms_and_no_leading_dimensions(void) {
  const int extent = side, none = 0;
  const double one = 1, zero = 0;
  dgemm_("T", "N", &extent, &extent, &none, &one, NULL, &none, NULL, &none, &zero, c, &extent);
  print(c);
  fill();
  cblas_dgemm(101, 111, 112, side, side, 0, 1, NULL, 0, NULL, 0, 0, c, side);
  print(c);
}

static void unusual_arguments(void) {
  const int extent = side, less = side - 1, none = 0, negative = -1;
  const double one = 1;
  dgemm_("N", "N", &none, &extent, &extent, &one, a, &none, b, &extent, &one, c, &none);
  dgemm_("N", "N", &extent, &extent, &extent, &one, a, &less, b, &extent, &one, c, &extent);
  dgemm_("N", "?", &extent, &extent, &extent, &one, a, &extent, b, &extent, &one, c, &extent);
  dgemm_("N", "N", &extent, &negative, &extent, &one, a, &extent, b, &extent, &one, c, &extent);
  cblas_dgemm(100, 111, 111, side, side, side, 1, a, side, b, side, 1, c, side);
  cblas_dgemm(101, 111, 111, side, side, side, 1, a, side, b, less, 1, c, side);
  cblas_dgemm(101, 111, 111, 1, side, side, 1, a, INT32_MAX, b, side, 1, c, INT32_MAX);
  cblas_dgemm(102, 111, 111, side, side, side, 0, (char*)a + 1, side, c, side, 3, c, side);
  print(c);
}

static void a_handler_that_jumps(void) {
  static jmp_buf resume;
  on_bad_argument = &resume;
  if (setjmp(resume) == 0) multiply(-1, a, b, c);
  multiply(side, a, b, c);
  print(c);
}

/// Each of the three matrices in turn, and then all, start at an odd address.
static void misaligned(void) {
  static double space[3][count + 1];
  for (int shifted = 1; shifted < 8; shifted += shifted == 4 ? 3 : shifted) {
    const double* const values[] = {a, b, c};
    char* at[3];
    for (int matrix = 0; matrix < 3; ++matrix) {
      at[matrix] = (char*)space[matrix] + (shifted >> matrix & 1) * 4;
      memcpy(at[matrix], values[matrix], sizeof a);
    }
    multiply(side - 1, at[0], at[1], at[2]);
    print(at[2]);
  }
}

static void in_place(void) {
  const int extent = side;
  const double one = 1;
  dgemm_("N", "N", &extent, &extent, &extent, &one, c, &extent, b, &extent, &one, c, &extent);
  print(c);
}

/// What `in_place` would give if nothing were written until all had been read.
static void from_a_copy(void) {
  const int extent = side;
  const double one = 1;
  memcpy(a, c, sizeof c);
  dgemm_("N", "N", &extent, &extent, &extent, &one, a, &extent, b, &extent, &one, c, &extent);
  print(c);
}

static void with_every_trap(void) {
  const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
  for (int index = 0; index < 4; ++index) {
    fesetround(modes[index]);
    feclearexcept(FE_ALL_EXCEPT);
    // Not every processor can trap, so the flags are printed too.
    const int traps = index % 2 == 0 ? FE_ALL_EXCEPT : 0;
    feenableexcept(traps);
    errno = EDOM;
    multiply(side - index, a, b, c);
    const int state[] = {errno, fetestexcept(FE_ALL_EXCEPT), fegetround(), fegetexcept()};
    fedisableexcept(traps);
    printf("%d %d %d %d\n", state[0], state[1], state[2], state[3]);
  }
  print(c);
  feenableexcept(FE_ALL_EXCEPT);
}

/// A signal that arrives while the program has it blocked must wait for the program.
static void waiting_for_a_signal(void) {
  multiply(side, a, b, c);
  sigset_t awaited, before;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &awaited, &before);
  kill(getpid(), SIGUSR1);
  usleep(50000);
  printf("%d %d\n", sigwaitinfo(&awaited, NULL), sigismember(&before, SIGINT));
}

static void* multiply_when_cancelled(void* unused) {
  pthread_cancel(pthread_self());
  multiply(side, a, b, c);
  pthread_testcancel();
  return unused;
}

static void in_a_cancelled_thread(void) {
  pthread_t thread;
  void* result = NULL;
  pthread_create(&thread, NULL, multiply_when_cancelled, NULL);
  pthread_join(thread, &result);
  printf("%d\n", result == PTHREAD_CANCELED);
  print(c);
}

static void* multiply_once(void* unused) {
  multiply(side, a, b, c);
  return unused;
}

static void on_a_small_stack(void) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 << 10);
  pthread_t thread;
  pthread_create(&thread, &small, multiply_once, NULL);
  pthread_join(thread, NULL);
  print(c);
}

static void multiply_and_print(void) {
  multiply(side, a, b, c);
  print(c);
}

/// The handler comes first, so it runs after any that the first call adds.
static void while_exiting(void) {
  atexit(multiply_and_print);
  multiply_and_print();
}

static void exhaust_the_heap(void) {
  const struct rlimit nothing = {0, 0};
  setrlimit(RLIMIT_AS, &nothing);
  for (size_t bytes = 1 << 20; bytes > 0; bytes -= bytes > 1024 ? bytes / 2 : 8) {
    while (malloc(bytes) != NULL) continue;
  }
}

static void without_memory(void) {
  print(c);
  exhaust_the_heap();
  multiply(side, a, b, c);
  print(c);
}

static void when_memory_runs_out(void) {
  multiply(side - 1, a, b, c);
  without_memory();
}

static void with_no_room_for_files(void) {
  multiply(side, a, b, c);
  const struct rlimit nothing = {0, 0};
  setrlimit(RLIMIT_FSIZE, &nothing);
}

static void at_the_end_of_input(void) {
  while (getchar() != EOF) continue;
  multiply(side, a, b, c);
}

int main(int words, char** word) {
#define SCENE(name) \
  {                 \
    #name, name     \
  }
  const struct {
    const char* name;
    void (*play)(void);
  } scenes[] = {SCENE(no_terms_and_no_leading_dimensions),
                SCENE(unusual_arguments),
                SCENE(a_handler_that_jumps),
                SCENE(misaligned),
                SCENE(in_place),
                SCENE(from_a_copy),
                SCENE(with_every_trap),
                SCENE(waiting_for_a_signal),
                SCENE(in_a_cancelled_thread),
                SCENE(on_a_small_stack),
                SCENE(while_exiting),
                SCENE(without_memory),
                SCENE(when_memory_runs_out),
                SCENE(with_no_room_for_files),
                SCENE(at_the_end_of_input)};
  fill();
  for (size_t index = 0; words > 1 && index < sizeof scenes / sizeof *scenes; ++index) {
    if (strcmp(word[1], scenes[index].name) != 0) continue;
    scenes[index].play();
    return 0;
  }
  return 2;
}
