#include "image.h"

#include "cores.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    int fd;
    const char *file, *loaded;
    size_t span; /* of its addresses */
    const Elf64_Ehdr *header;
    const Elf64_Phdr *segments;
    const Elf64_Shdr *sections;
} original;

static void *map(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    void *mapped = mmap(address, size, protection, MAP_PRIVATE | flags, fd, offset);
    if (mapped == MAP_FAILED) fail("cannot map a copy of the library: %m");
    return mapped;
}

static void open_original(const void *address) {
    Dl_info found;
    original.fd = dladdr(address, &found) ? open(found.dli_fname, O_RDONLY | O_CLOEXEC) : -1;
    if (original.fd < 0) fail("cannot open the modelled library: %m");
    original.loaded = found.dli_fbase;
    original.file = map(NULL, lseek(original.fd, 0, SEEK_END), PROT_READ, 0, original.fd, 0);
    original.header = (const Elf64_Ehdr *)original.file;
    original.segments = (const Elf64_Phdr *)(original.file + original.header->e_phoff);
    original.sections = (const Elf64_Shdr *)(original.file + original.header->e_shoff);
    for (int i = 0; i < original.header->e_phnum; i++)
        if (original.segments[i].p_type == PT_LOAD) /* these are in rising order */
            original.span = original.segments[i].p_vaddr + original.segments[i].p_memsz;
}

static void load(char *copy, const Elf64_Phdr *segment) {
    if (segment->p_flags & PF_W) {
        memcpy(copy + segment->p_vaddr, original.file + segment->p_offset, segment->p_filesz);
        return;
    }
    size_t slack = segment->p_vaddr % getpagesize();
    map(copy + segment->p_vaddr - slack, segment->p_filesz + slack,
        PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0), MAP_FIXED, original.fd,
        (off_t)(segment->p_offset - slack));
}

/* The loader has filled in each address in the original. One that leads into it moves along. */
static void relocate(char *copy, const Elf64_Shdr *section) {
    const Elf64_Rela *entries = (const Elf64_Rela *)(original.file + section->sh_offset);
    for (size_t i = 0; i < section->sh_size / sizeof *entries; i++) {
        uintptr_t address = *(const uintptr_t *)(original.loaded + entries[i].r_offset);
        uintptr_t offset = address - (uintptr_t)original.loaded;
        *(uintptr_t *)(copy + entries[i].r_offset) =
            offset <= original.span ? (uintptr_t)copy + offset : address;
    }
}

static void construct(char *copy, const Elf64_Shdr *section) {
    void (**constructors)(void) = (void (**)(void))(copy + section->sh_addr);
    for (size_t i = 0; i < section->sh_size / sizeof *constructors; i++) constructors[i]();
}

ptrdiff_t image_copy(const void *address) {
    if (!original.file) open_original(address);
    char *copy = map(NULL, original.span, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < original.header->e_phnum; i++)
        if (original.segments[i].p_type == PT_LOAD) load(copy, &original.segments[i]);
    for (int i = 0; i < original.header->e_shnum; i++)
        if (original.sections[i].sh_type == SHT_RELA) relocate(copy, &original.sections[i]);
    for (int i = 0; i < original.header->e_shnum; i++)
        if (original.sections[i].sh_type == SHT_INIT_ARRAY) construct(copy, &original.sections[i]);
    return copy - original.loaded;
}
