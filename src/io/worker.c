#include "io/worker.h"

#include "base/error.h"
#include "os/thread.h"
#include "progress/call.h"

#include <semaphore.h>

static struct {
    pthread_t id;
    bool has_started;
    struct list tasks; /* under channel 0's lock */
    sem_t posted;      /* once for each task, and once more to stop the thread */
} worker = {.tasks = LIST_INITIALIZER(worker.tasks)};

static void *run(void *unused) {
    current_call.name = PROGRESS_THREAD_NAME; /* so that nothing calls the program from here */
    for (bool has_task = true; has_task; call_hold(0)) {
        while (sem_wait(&worker.posted)) continue;
        call_hold(WHOLE_PROCESS);
        has_task = !list_is_empty(&worker.tasks);
        if (!has_task) continue;
        struct task *task = container_of(list_pop(&worker.tasks), struct task, node);
        task->run(task);
        process_engine->tasks_running--;
    }
    return unused;
}

int io_worker_start(void) {
    if (worker.has_started) return MPI_SUCCESS;
    call_set_locking(true); /* for good, since only the progress thread can borrow the library */
    sem_init(&worker.posted, 0, 0);
    TRY(thread_start(&worker.id, "files", run, NULL));
    worker.has_started = true;
    return MPI_SUCCESS;
}

void io_worker_submit(struct task *task) {
    process_engine->tasks_running++; /* the stall detector takes that for movement */
    list_append(&worker.tasks, &task->node);
    sem_post(&worker.posted);
}

void io_worker_stop(void) {
    if (!worker.has_started) return;
    sem_post(&worker.posted);
    struct call suspended = call_suspend();
    pthread_join(worker.id, NULL);
    call_resume(suspended);
    worker.has_started = false;
}
