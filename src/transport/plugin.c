#include "transport/plugin.h"

#include "base/error.h"

#include <dlfcn.h>

#define SYMBOL "sluice_transport_plugin"

static const char *first_missing(const struct sluice_transport *transport) {
    if (!transport->name || !*transport->name) return "name";
    if (!transport->open || !transport->close) return "open or close";
    if (!transport->connect || !transport->disconnect) return "connect or disconnect";
    if (!transport->reserve || !transport->commit) return "reserve or commit";
    if (!transport->poll) return "poll";
    int region_functions =
        !!transport->region_open + !!transport->region_close + !!transport->region_access;
    return region_functions % 3 ? "region_open, region_close or region_access, which go together"
                                : NULL;
}

static int check(const char *path, const struct sluice_transport *transport) {
    if (!transport)
        return error_raise(MPI_ERR_OTHER, "%s is not a transport: it does not export " SYMBOL,
                           path);
    /* No other field may be read before this one has passed. */
    if (transport->version < 1 || transport->version > SLUICE_TRANSPORT_VERSION)
        return error_raise(MPI_ERR_OTHER,
                           "%s was built for version %u of the transport interface, and Sluice %s "
                           "has version %d; rebuild it against this sluice/transport.h",
                           path, transport->version, SLUICE_VERSION, SLUICE_TRANSPORT_VERSION);
    const char *missing = first_missing(transport);
    if (missing)
        return error_raise(MPI_ERR_OTHER, "the transport in %s has no %s; see sluice/transport.h",
                           path, missing);
    return MPI_SUCCESS;
}

int plugin_load(const char *path, const struct sluice_transport **transport, void **library) {
    *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!*library)
        return error_raise(MPI_ERR_OTHER,
                           "cannot load a transport that btl names: %s; the path must lead to it "
                           "on every host",
                           dlerror());
    *transport = dlsym(*library, SYMBOL);
    int error = check(path, *transport);
    if (error) plugin_unload(*library);
    return error;
}

void plugin_unload(void *library) {
    dlclose(library);
}
