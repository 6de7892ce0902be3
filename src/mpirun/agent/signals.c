#include "mpirun/agent/signals.h"

#include "mpirun/agent/process.h"
#include "mpirun/schedulers/scheduler.h"
#include "mpirun/wire/loop.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SENDER_MS = 200,  /* for the sender to go through the processes of the job */
    MEMORY_MS = 3000, /* for mpirun's word about the same signal to come round */
};

/* The witness writes the number of each signal that it gets, as a byte. It also echoes what it is
 * sent, after those: so an echo proves that a silent witness was not merely waiting for a CPU. */
static struct source witness;

enum { ECHO = 32 }; /* added to the number of the signal that is in question */

static struct sighting {
    struct alarm recent, delivery;
    void (*deliver)(int number);
} sightings[32];

/* It takes another name, so that whoever signals mpirun by its name does not hit the witness. */
static _Noreturn void be_witness(int fd, pid_t agent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "sluice-witness");
    memset(program_invocation_name, '-', strlen(program_invocation_name));
    sigset_t watched;
    sigemptyset(&watched);
    for (int number = 1; number < 32; number++)
        if (signal_is_for_job(number)) sigaddset(&watched, number);
    if (getppid() != agent || setpgid(0, 0) < 0 || dup2(fd, 0) < 0) _exit(1);
    closefrom(1);
    int signals = signalfd(-1, &watched, SFD_NONBLOCK);
    for (;;) {
        poll((struct pollfd[]){{0, POLLIN, 0}, {signals, POLLIN, 0}}, 2, -1);
        char question;
        ssize_t size = read(0, &question, 1);
        for (struct signalfd_siginfo info; read(signals, &info, sizeof info) > 0;)
            if (write(0, &(char){(char)info.ssi_signo}, 1) < 0) _exit(1);
        if (size == 0 || (size > 0 && write(0, &question, 1) < 0)) _exit(0);
    }
}

static void decide(struct sighting *sighting) {
    if (sighting->deliver && !sighting->recent.is_set)
        sighting->deliver((int)(sighting - sightings));
    sighting->deliver = NULL;
    alarm_cancel(&sighting->recent);
}

static void on_witness(struct source *source) {
    unsigned char byte;
    ssize_t size;
    while ((size = read(source->fd, &byte, 1)) == 1) {
        if (byte >= ECHO)
            decide(&sightings[byte % ECHO]);
        else
            alarm_set(&sightings[byte].recent, MEMORY_MS, NULL);
    }
    if (size < 0 && errno == EAGAIN) return;
    source_close(source);
    for (size_t i = 0; i < LENGTH_OF(sightings); i++) decide(&sightings[i]);
}

void signals_watch(void) {
    int ends[2];
    if (witness.is_open || !scheduler_current() ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return;
    pid_t agent = getpid();
    if (fork() == 0) be_witness(ends[1], agent);
    close(ends[1]);
    source_open(&witness, ends[0], POLLIN, on_witness);
}

static void on_delivery_due(struct alarm *alarm) {
    struct sighting *sighting = container_of(alarm, struct sighting, delivery);
    char question = (char)(ECHO + (sighting - sightings));
    if (!witness.is_open || write(witness.fd, &question, 1) != 1) decide(sighting);
}

void signal_pass_on(int number, void (*deliver)(int number)) {
    if (!witness.is_open || !signal_is_for_job(number)) {
        deliver(number);
        return;
    }
    sightings[number].deliver = deliver;
    alarm_set(&sightings[number].delivery, SENDER_MS, on_delivery_due);
}
