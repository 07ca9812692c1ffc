#define _POSIX_C_SOURCE 200809L
#include "team.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

/* Times are in nanoseconds. */
#define SPIN_BEFORE_YIELD 30000
#define SPIN_BEFORE_SLEEP 300000
#define STALL 700000         /* a wait that suggests the worker lost its core */
#define STALL_MEMORY 40000000 /* two stalls this close mean a crowded machine */
#define LONGEST_SOLO 400000000

#if defined(__x86_64__)
#include <xmmintrin.h>
#define FLUSH_TO_ZERO 0x8000u
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static void relax(void) { _mm_pause(); }
#elif defined(__aarch64__)
#define FLUSH_TO_ZERO (1u << 24)
static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static void relax(void) { __asm__ volatile("yield"); }
#else
#define FLUSH_TO_ZERO 0u
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
static void relax(void) {}
#endif

enum { IDLE, OFFERED, TAKEN };

/* Worker p prefers part p, so that its data stays in its cache from one call to the next. */
typedef struct {
    _Alignas(128) atomic_int state;
    atomic_int asleep;
    fs_task task;
    void *context;
    int parts;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} worker;

static worker workers[FS_MAX_PARTS];
static atomic_flag busy = ATOMIC_FLAG_INIT;
/* These belong to the thread that holds `busy`. Part 0 is the caller's and has no worker. */
static int team_size = 1;
static int64_t last_stall, solo_until;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Waits for a state, for at most about `patience`. Returns whether it came. */
static int spin_for(worker *w, int state, int64_t patience) {
    for (int64_t start = 0;;) {
        for (int spin = 0; spin < 64; spin++) {
            if (atomic_load_explicit(&w->state, memory_order_acquire) == state) return 1;
            relax();
        }
        const int64_t time = now();
        if (!start) start = time;
        if (time - start > patience) return 0;
        if (time - start > SPIN_BEFORE_YIELD) sched_yield();
    }
}

static int claim(worker *w, int next_state) {
    int offered = OFFERED;
    return atomic_compare_exchange_strong(&w->state, &offered, next_state);
}

static void sleep_until_offered(worker *w) {
    pthread_mutex_lock(&w->lock);
    atomic_store(&w->asleep, 1);
    if (atomic_load(&w->state) != OFFERED) pthread_cond_wait(&w->wake, &w->lock);
    atomic_store(&w->asleep, 0);
    pthread_mutex_unlock(&w->lock);
}

static void *serve(void *argument) {
    worker *w = argument;
    set_float_mode(float_mode() | FLUSH_TO_ZERO);
    for (;;) {
        if (!spin_for(w, OFFERED, SPIN_BEFORE_SLEEP)) sleep_until_offered(w);
        if (claim(w, TAKEN)) {
            w->task(w->context, (int)(w - workers), w->parts);
            atomic_store_explicit(&w->state, IDLE, memory_order_release);
        }
    }
    return NULL;
}

static void offer(worker *w, fs_task task, void *context, int parts) {
    w->task = task;
    w->context = context;
    w->parts = parts;
    atomic_store(&w->state, OFFERED);
    if (atomic_load(&w->asleep) && atomic_exchange(&w->asleep, 0)) {
        pthread_mutex_lock(&w->lock);
        pthread_cond_signal(&w->wake);
        pthread_mutex_unlock(&w->lock);
    }
}

/* A child of fork has none of the parent's threads. */
static void forget_team(void) {
    team_size = 1;
    atomic_flag_clear(&busy);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, forget_team);
}

static void grow_team(int size) {
    /* Workers inherit the mask, so signals go to the program's own threads. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 4 << 20);
    for (; team_size < size; team_size++) {
        worker *w = &workers[team_size];
        pthread_t thread;
        atomic_store(&w->state, IDLE);
        atomic_store(&w->asleep, 0);
        pthread_mutex_init(&w->lock, NULL);
        pthread_cond_init(&w->wake, NULL);
        if (pthread_create(&thread, &attributes, serve, w) != 0) break;
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* Waiting for a worker that has lost its core costs a time slice. If that keeps happening, the
 * caller works alone for long enough to make the loss small. */
static void note_wait(int64_t worked, int64_t waited, int64_t time) {
    if (waited < STALL || waited < 2 * worked) return;
    if (time - last_stall < STALL_MEMORY) {
        solo_until = time + (30 * waited < LONGEST_SOLO ? 30 * waited : LONGEST_SOLO);
        time = solo_until;
    }
    last_stall = time;
}

/* Returns the first part that is left to the caller. */
static int share(fs_task task, void *context, int parts) {
    const int64_t start = now();
    if (start < solo_until) return 0;
    if (team_size < parts) grow_team(parts < FS_MAX_PARTS ? parts : FS_MAX_PARTS);
    const int shared = parts < team_size ? parts : team_size;
    for (int part = 1; part < shared; part++) offer(&workers[part], task, context, parts);
    task(context, 0, parts);
    for (int part = 1; part < shared; part++)
        if (atomic_load_explicit(&workers[part].state, memory_order_relaxed) == OFFERED &&
            claim(&workers[part], IDLE))
            task(context, part, parts);
    for (int part = 1; part < shared; part++) {
        if (spin_for(&workers[part], IDLE, 0)) continue;
        const int64_t waiting_since = now();
        while (!spin_for(&workers[part], IDLE, 10 * SPIN_BEFORE_SLEEP))
            nanosleep(&(struct timespec){0, SPIN_BEFORE_SLEEP}, NULL);
        const int64_t time = now();
        note_wait(waiting_since - start, time - waiting_since, time);
    }
    return shared;
}

static void run_parts(fs_task task, void *context, int parts, int with_team) {
    const uint64_t mode = float_mode();
    const int flushing = (mode & FLUSH_TO_ZERO) != 0;
    if (!flushing) set_float_mode(mode | FLUSH_TO_ZERO);
    int part = 0;
    if (with_team && !atomic_flag_test_and_set_explicit(&busy, memory_order_acquire)) {
        part = share(task, context, parts);
        atomic_flag_clear_explicit(&busy, memory_order_release);
    }
    for (; part < parts; part++) task(context, part, parts);
    if (!flushing) set_float_mode(mode);
}

void fs_run(fs_task task, void *context, int parts) { run_parts(task, context, parts, parts > 1); }

void fs_run_brief(fs_task task, void *context, int parts) {
    static _Atomic int64_t latest;
    const int64_t time = parts > 1 ? now() : 0;
    run_parts(task, context, parts,
              parts > 1 && time - atomic_exchange(&latest, time) < SPIN_BEFORE_SLEEP);
}
