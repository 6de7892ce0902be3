#include "mpirun/report/profile/profile.h"

#include "config/parameters.h"
#include "mpirun/report/check.h"
#include "mpirun/report/output.h"
#include "mpirun/report/profile/clocks.h"
#include "mpirun/report/profile/writers.h"
#include "os/procfs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct profile_wishes profile_wishes;

static bool is_wanted(void) {
    return profile_wishes.has_stats || profile_wishes.report || profile_wishes.trace;
}

static bool is_file(const char *path, const struct stat *file) {
    struct stat other;
    return path && stat(path, &other) == 0 && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

static bool is_program(const char *path) {
    char start[5];
    file_read(start, sizeof start, "%s", path);
    return text_starts_with(start, "\177ELF") || text_starts_with(start, "#!");
}

/* A forgotten value makes the next flag, or the program, look like the path. */
void profile_check_path(const char *flag, const char *path) {
    if (*path == '-') die("%s needs the name of a file to write, not %s", flag, path);
    int made = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    struct stat file;
    if ((made < 0 && errno != EEXIST) || stat(path, &file) < 0 ||
        (S_ISDIR(file.st_mode) && (errno = EISDIR)) || access(path, W_OK) < 0)
        die("%s cannot write to %s: %s; name another file", flag, path, strerror(errno));
    bool is_taken = is_file(profile_wishes.report, &file) || is_file(profile_wishes.trace, &file);
    if (made >= 0) {
        close(made);
        unlink(path);
    }
    if (!S_ISREG(file.st_mode)) return;
    if (is_taken) die("%s names %s a second time; give each output its own file", flag, path);
    if (is_program(path))
        die("%s would overwrite the program %s; put the name of a file before it", flag, path);
}

static void wish_file(const char **wish, const char *parameter, const char *path) {
    if (*wish || !*path) return;
    profile_check_path(parameter, path);
    *wish = text_copy(path);
}

void profile_wish(bool has_stats, const char *report, const char *trace) {
    profile_wishes.has_stats |= has_stats;
    wish_file(&profile_wishes.report, "profile_report", report);
    wish_file(&profile_wishes.trace, "profile_trace", trace);
}

void profile_begin(const struct job *job) {
    /* A process that starts an mpirun only to spawn writes its own profile. */
    if (job->number == 0 && !job->is_adopted)
        profile_wish(parameters.profile_stats, parameters.profile_report, parameters.profile_trace);
    if (!is_wanted()) return;
    records_expect(job);
    clocks_compare();
    int64_t events = ledger_event_share(parameters.trace_limit, job->size);
    send_to_all(JOB_PROFILE, 0, profile_wishes.trace ? (int)events : 0);
}

static bool write_file(const char *path, void (*write)(FILE *file, const struct summary *summary),
                       const struct summary *summary) {
    if (!path) return true;
    FILE *file = fopen(path, "we");
    if (file) {
        write(file, summary);
        bool has_failed = ferror(file);
        if (fclose(file) == 0 && !has_failed) return true;
    }
    output_say("mpirun: cannot write to %s: %s", path, strerror(errno));
    return false;
}

bool profile_finish(void) {
    static struct summary summary;
    if (record_count == 0) return true;
    summary_make(&summary);
    if (summary.present == 0) {
        output_say("mpirun: there is no profile, because no rank initialised Sluice's MPI");
        return true;
    }
    check_list(&summary.findings);
    findings_draw(&summary);
    if (profile_wishes.has_stats) {
        char *screen = stats_text(&summary);
        output_say("%s", screen);
        free(screen);
    }
    bool has_page = write_file(profile_wishes.report, page_write, &summary);
    return write_file(profile_wishes.trace, trace_write, &summary) && has_page;
}
