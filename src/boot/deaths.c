#include "boot/deaths.h"

#include "base/report.h"

#include <stdlib.h>

static struct sluice_peer *names;
static int count;
static void (*death_handler)(void);

void boot_take_death(struct sluice_peer name) {
    struct sluice_peer *longer = reallocarray(names, (size_t)count + 1, sizeof *names);
    if (!longer) report_no_memory("the list of dead ranks");
    names = longer;
    names[count++] = name;
    if (death_handler) death_handler();
}

void boot_on_death(void (*handler)(void)) {
    death_handler = handler;
}

const struct sluice_peer *boot_death(int number) {
    return number < count ? &names[number] : NULL;
}

void boot_forget_deaths(void) {
    free(names);
    names = NULL;
    count = 0;
}
