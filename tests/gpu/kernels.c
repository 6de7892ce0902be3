/* usage: kernels FOLDER. Writes the text of every kernel there, for NVIDIA's assembler. */
#include "expect.h"
#include "memory/gpu/ptx.h"

static void write_kernel(const char *folder, struct gpu_kernel kernel) {
    char path[4096], *text = ptx_write(kernel);
    snprintf(path, sizeof path, "%s/%d-%c%d-%d.ptx", folder, kernel.operation, kernel.value.kind,
             kernel.value.size, kernel.index.kind);
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && fclose(file) == 0);
    free(text);
}

int main(int argc, char **argv) {
    static const struct gpu_number NUMBERS[] = {{'s', 1}, {'s', 2}, {'s', 4}, {'s', 8}, {'u', 1},
                                                {'u', 2}, {'u', 4}, {'u', 8}, {'f', 4}, {'f', 8}};
    EXPECT(argc == 2);
    for (size_t i = 0; i < LENGTH_OF(NUMBERS); i++) {
        struct gpu_number value = NUMBERS[i];
        bool is_real = value.kind == 'f';
        for (int code = GPU_SUM; code <= (is_real ? GPU_MAX : GPU_LXOR); code++)
            write_kernel(argv[1], (struct gpu_kernel){code, .value = value});
        for (int code = GPU_MINLOC; code <= GPU_MAXLOC && value.kind != 'u'; code++) {
            write_kernel(argv[1], (struct gpu_kernel){code, value, {'s', 4}});
            if (is_real) write_kernel(argv[1], (struct gpu_kernel){code, value, value});
        }
        if (is_real) write_kernel(argv[1], (struct gpu_kernel){GPU_COMPLEX_PROD, .value = value});
        for (int code = GPU_PACK; code <= GPU_UNPACK && value.kind == 'u'; code++)
            write_kernel(argv[1], (struct gpu_kernel){code, .value = value});
    }
    return 0;
}
