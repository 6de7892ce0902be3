/* Choosing a provider and a device. Unasked, only a fabric that needs libfabric counts: on plain
 * Ethernet and InfiniBand, tcp and verbs do better. */
#include "base/error.h"
#include "base/report.h"
#include "base/words.h"
#include "config/parameters.h"
#include "memory/gpu/gpu.h"
#include "os/address.h"
#include "os/cards.h"
#include "transport/candidates.h"
#include "transport/ofi/ofi.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define HARDWARE_PROVIDERS "efa,cxi,opx,psm2"
#define HARDWARE_DEVICES "{bus/pci/drivers/{efa,hfi1}/*:*,class/cxi/*}"
/* These register buffers by themselves, and keep them in libfabric's cache. */
#define CACHING_DEVICES "{bus/pci/drivers/hfi1/*:*,class/cxi/*}"
/* An Omni-Path card has about one context for each core, so none to spare for stripes. */
#define STRIPING_PROVIDERS "efa,cxi"
#define GPU_PROVIDERS "efa,cxi,opx"

/* Loading libfabric to ask it would cost every job a fifth of a second. */
static bool has_device(const char *pattern) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", sysfs_root(), pattern);
    glob_t found;
    bool any = glob(path, GLOB_BRACE | GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return any;
}

bool ofi_hardware_is_present(void) {
    return has_device(HARDWARE_DEVICES);
}

bool ofi_provider_needs_monitor(void) {
    const char *include = parameters.mtl_ofi_provider_include;
    if (!*include) return has_device(CACHING_DEVICES);
    return word_is_in(word_of("cxi"), include) || word_is_in(word_of("opx"), include);
}

/* Below 1.18, efa does not use RDMA read on its first two generations of cards. Later versions
 * enlarge structures that this code passes to the library. */
static uint32_t api_version(void) {
    return max64(FI_VERSION(1, 9), min64(ofi.fi.version(), FI_VERSION(1, 18)));
}

bool ofi_is_on_loopback(const struct fi_info *info) {
    struct address address;
    bool is_ip = info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
                 info->addr_format == FI_SOCKADDR_IN6;
    return is_ip && info->src_addr && address_from_socket(info->src_addr, &address) &&
           address_is_loopback(&address);
}

/* Some providers reach only this host, and some cards cannot loop back. */
static uint64_t needed_reach(const struct sluice_core *core) {
    if (core->one_host) return 0; /* the shm provider does not claim FI_LOCAL_COMM */
    bool needs_local = core->local_size > 1 && !transport_is_allowed("sm");
    return FI_REMOTE_COMM | (needs_local ? FI_LOCAL_COMM : 0);
}

static int list_offers(const struct sluice_core *core, struct fi_info **offers) {
    struct fi_info *hints = ofi.fi.dupinfo(NULL);
    if (!hints) return error_no_memory("libfabric");
    hints->caps = FI_MSG | FI_TAGGED | needed_reach(core);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    int result = ofi.fi.getinfo(api_version(), NULL, NULL, 0, hints, offers);
    ofi.fi.freeinfo(hints);
    if (result == 0) return MPI_SUCCESS;
    return error_raise(MPI_ERR_OTHER,
                       "libfabric has no provider of reliable tagged messages (%s); check "
                       "FI_PROVIDER, and what `fi_info -t FI_EP_RDM` lists",
                       ofi.fi.strerror(-result));
}

/* A layered provider, "tcp;ofi_rxm", goes by its whole name and by each part. */
static bool is_listed(const struct fi_info *offer, const char *list) {
    const char *name = offer->fabric_attr->prov_name;
    if (word_is_in(word_of(name), list)) return true;
    for (struct word part; word_next(&name, ";", &part);)
        if (word_is_in(part, list)) return true;
    return false;
}

static bool is_down(const struct fi_info *offer) {
    return offer->nic && offer->nic->link_attr && offer->nic->link_attr->state == FI_LINK_DOWN;
}

static bool is_eligible(const struct fi_info *offer, bool software_too) {
    const char *include = parameters.mtl_ofi_provider_include, *device = parameters.btl_ofi_device;
    if (offer->ep_attr->max_msg_size < PACKET_SIZE || is_down(offer)) return false;
    if (*device && !word_is_in(word_of(offer->domain_attr->name), device)) return false;
    if (*include) return is_listed(offer, include);
    return !is_listed(offer, parameters.mtl_ofi_provider_exclude) &&
           (software_too || is_listed(offer, HARDWARE_PROVIDERS));
}

static bool is_same_provider(const struct fi_info *one, const struct fi_info *other) {
    return strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) == 0;
}

static int explain_no_choice(const struct fi_info *offers) {
    char present[300] = "", item[96];
    for (const struct fi_info *offer = offers; offer; offer = offer->next) {
        size_t used = strlen(present);
        snprintf(item, sizeof item, " %s on %s%s,", offer->fabric_attr->prov_name,
                 offer->domain_attr->name, is_down(offer) ? " (down)" : "");
        if (!strstr(present, item)) snprintf(present + used, sizeof present - used, "%s", item);
    }
    return error_raise(MPI_ERR_OTHER,
                       "no libfabric provider fits; it offers%s which mtl_ofi_provider_include and "
                       "btl_ofi_device choose from",
                       present);
}

static bool is_new_card(const struct fi_info *offer, struct fi_info *const *cards, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(cards[i]->domain_attr->name, offer->domain_attr->name) == 0) return false;
    return true;
}

/* Gives the provider's cards that are nearest to this rank, with its own first. */
static int choose_cards(const struct sluice_core *core, struct fi_info *first,
                        struct fi_info *chosen[RAIL_LIMIT]) {
    struct fi_info *cards[CARD_LIMIT];
    char folders[CARD_LIMIT][40];
    const char *devices[CARD_LIMIT];
    int count = 0, order[CARD_LIMIT];
    for (struct fi_info *offer = first; offer && count < CARD_LIMIT; offer = offer->next) {
        if (!is_same_provider(offer, first) || !is_eligible(offer, true) ||
            !is_new_card(offer, cards, count))
            continue;
        const struct fi_bus_attr *bus = offer->nic ? offer->nic->bus_attr : NULL;
        struct fi_pci_attr pci =
            bus && bus->bus_type == FI_BUS_PCI ? bus->attr.pci : (struct fi_pci_attr){0};
        snprintf(folders[count], sizeof *folders, "bus/pci/devices/%04x:%02x:%02x.%x",
                 pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
        devices[count] = folders[count];
        cards[count++] = offer;
    }
    count = min64(cards_nearest(devices, count, core->local_rank, order),
                  is_listed(first, STRIPING_PROVIDERS) ? parameters.btl_ofi_rails : 1);
    for (int i = 0; i < count; i++) chosen[i] = cards[order[i]];
    return count;
}

/* A provider over IP takes loopback if and only if the job is on one host. */
static struct fi_info *choose_interface(const struct sluice_core *core, struct fi_info *first) {
    for (struct fi_info *offer = first; offer; offer = offer->next)
        if (is_same_provider(offer, first) && is_eligible(offer, true) &&
            ofi_is_on_loopback(offer) == core->one_host)
            return offer;
    return first;
}

/* With no monitor, opx refuses to open and cxi does without its cache. */
static int check_monitor(const struct fi_info *chosen) {
    static const char advice[] =
        "allow userfaultfd (vm.unprivileged_userfaultfd, and a container's seccomp profile), or "
        "set FI_MR_CACHE_MONITOR to kdreg2, or to memhooks, which patches the allocator";
    if (strcmp(ofi.monitor, "disabled") != 0) return MPI_SUCCESS;
    if (is_listed(chosen, "opx"))
        return error_raise(MPI_ERR_OTHER,
                           "the provider opx needs a memory monitor; %s, or choose psm2 in "
                           "mtl_ofi_provider_include",
                           advice);
    if (is_listed(chosen, "cxi"))
        report_warning("ofi monitor",
                       "the provider cxi has no memory monitor, so it registers the buffer of "
                       "every message anew, which is slow; %s.",
                       advice);
    return MPI_SUCCESS;
}

static int keep_choice(const struct sluice_core *core, struct fi_info *best) {
    struct fi_info *chosen[RAIL_LIMIT] = {best};
    int count = 1;
    if (is_listed(best, HARDWARE_PROVIDERS))
        count = choose_cards(core, best, chosen);
    else
        *chosen = choose_interface(core, best);
    ofi.info = ofi.fi.dupinfo(*chosen);
    for (int i = 1; i < count; i++)
        if (!(ofi.further_cards[i - 1] = ofi.fi.dupinfo(chosen[i])))
            return error_no_memory("libfabric");
    return ofi.info ? check_monitor(ofi.info) : error_no_memory("libfabric");
}

int ofi_provider_choose(const struct sluice_core *core, bool software_too) {
    struct fi_info *offers;
    TRY(list_offers(core, &offers));
    struct fi_info *best = offers;
    while (best && !is_eligible(best, software_too)) best = best->next;
    int error = best ? keep_choice(core, best) : explain_no_choice(offers);
    ofi.fi.freeinfo(offers);
    return error;
}

bool ofi_offer_widen(struct fi_info **info, uint64_t capabilities) {
    struct fi_info *hints = ofi.fi.dupinfo(*info), *offers = NULL, *chosen = NULL;
    if (!hints) return false;
    hints->caps |= capabilities;
    hints->tx_attr->caps = hints->rx_attr->caps = 0;
    /* For messages alone, a provider may have offered more and demanded less. */
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->tx_attr->inject_size = hints->ep_attr->max_msg_size = 0;
    hints->ep_attr->max_order_raw_size = hints->ep_attr->max_order_waw_size = 0;
    hints->domain_attr->mr_mode |=
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    if (capabilities & FI_HMEM) hints->domain_attr->mr_mode |= FI_MR_HMEM;
    if (ofi.fi.getinfo((*info)->fabric_attr->api_version, NULL, NULL, 0, hints, &offers) == 0 &&
        offers->ep_attr->max_msg_size >= PACKET_SIZE)
        chosen = ofi.fi.dupinfo(offers);
    ofi.fi.freeinfo(offers);
    ofi.fi.freeinfo(hints);
    if (!chosen) return false;
    ofi.fi.freeinfo(*info);
    *info = chosen;
    return true;
}

/* A provider that is asked for FI_HMEM starts CUDA, so only a program that has loaded it asks. */
void ofi_provider_ask_for_gpus(void) {
    if (!parameters.gpu_rdma || !gpu_driver_is_loaded() || !is_listed(ofi.info, GPU_PROVIDERS))
        return;
    ofi.takes_gpus = ofi_offer_widen(&ofi.info, FI_HMEM);
    for (int i = 0; ofi.takes_gpus && i < RAIL_LIMIT - 1 && ofi.further_cards[i]; i++)
        ofi.takes_gpus = ofi_offer_widen(&ofi.further_cards[i], FI_HMEM);
    if (!ofi.takes_gpus)
        report_warning(
            "ofi gpus",
            "the provider %s does not take a GPU's memory, so that is copied through the "
            "host. Use a libfabric that is built with CUDA, or `--mca gpu_rdma 0`.",
            ofi.info->fabric_attr->prov_name);
}

void ofi_provider_forget(void) {
    if (ofi.info) ofi.fi.freeinfo(ofi.info);
    for (int i = 0; i < RAIL_LIMIT - 1 && ofi.further_cards[i]; i++)
        ofi.fi.freeinfo(ofi.further_cards[i]);
    ofi = (struct ofi_shared){.fi = ofi.fi};
}
