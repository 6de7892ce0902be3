/* A libfabric.so.1 with the cards of another fabric. The real library's tcp provider moves the data
 * over loopback, and this one demands what the fabric's own provider demands. Each rule names the
 * file of libfabric 2.6 from which it is taken. A broken rule that the real provider would not
 * report ends the process.
 *
 *   STAND_IN_FABRIC                  cxi, efa or opx
 *   STAND_IN_FABRIC_CARDS            how many, 1 by default; card N is PCI device 0000:1N:00.0
 *   STAND_IN_FABRIC_VERSION          of libfabric, such as 1.17
 *   STAND_IN_FABRIC_DOWN, _BROKEN    a card with no link, or that does not open
 *   STAND_IN_FABRIC_DEAF             a card that sends nothing
 *   STAND_IN_FABRIC_NO_USERFAULTFD   the kernel refuses that call
 *
 * When a domain closes, it prints a line of what was done with it. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(library, #name))
#define REQUIRE(condition) ((condition) ? (void)0 : broken(#condition))
#define TAG_FORMAT 0xaaaaaaaaaaaaaaaaULL

enum { CARD_LIMIT = 8, CXI_TAG_BITS = 48, CXI_QUEUE_SIZE = 131072 };

static void *library;
static char monitor[32];
static struct fi_info *offer_of_tcp;

/* The real objects get tables of their own, which lead from an object to its domain's record. */
struct fake_domain {
    struct fi_ops ops, ep_ops, *real_ops, *real_ep_ops;
    struct fi_ops_domain calls, *real_calls;
    struct fi_ops_mr regions, *real_regions;
    struct fi_ops_msg messages, *real_messages;
    struct fi_ops_tagged tagged, *real_tagged;
    struct fi_ops_rma rma, *real_rma;
    struct fi_ops queue_ops;
    int card, mr_mode, bound_regions, open_regions;
    bool is_enabled, has_cache, reads_by_rdma;
    size_t queue_size, sent, maps, next_key, accesses;
};

struct fake_region {
    struct fid_mr mr, *real;
    struct fake_domain *domain;
    const char *start, *end;
    intptr_t to_bytes; /* from a GPU's address to where the stand-in for CUDA has its bytes */
    uint64_t access;
    bool is_bound, is_enabled, has_receives;
};

static _Noreturn void broken(const char *rule) {
    fprintf(stderr, "the stand-in for libfabric requires %s\n", rule);
    abort();
}

static bool is(const char *provider) {
    const char *chosen = getenv("STAND_IN_FABRIC");
    return chosen && strcmp(chosen, provider) == 0;
}

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? atoi(text) : otherwise;
}

static __attribute__((constructor)) void start(void) {
    library = dlopen(REAL_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (getenv("STAND_IN_FABRIC_NO_USERFAULTFD"))
        REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
                !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}));
}

uint32_t fi_version(void) {
    const char *text = getenv("STAND_IN_FABRIC_VERSION");
    return text ? FI_VERSION(atoi(text), atoi(text + 2)) : FI_VERSION(2, 6);
}

struct fi_info *fi_dupinfo(const struct fi_info *info) {
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info) {
    REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int errnum) {
    return REAL(fi_strerror)(errnum);
}

static int nic_close(struct fid *nic) {
    (void)nic;
    return 0;
}

static int nic_control(struct fid *nic, int command, void *copy) {
    if (command != FI_DUP) return -FI_ENOSYS;
    *(struct fid **)copy = nic;
    return 0;
}

static struct fid_nic *nic_of(int card) {
    static struct fi_ops ops = {sizeof ops, .close = nic_close, .control = nic_control};
    static struct fi_bus_attr buses[CARD_LIMIT];
    static struct fi_link_attr links[CARD_LIMIT];
    static struct fid_nic nics[CARD_LIMIT];
    buses[card] = (struct fi_bus_attr){FI_BUS_PCI, .attr.pci.bus_id = 0x10 + card};
    links[card].state = card == setting("STAND_IN_FABRIC_DOWN", -1) ? FI_LINK_DOWN : FI_LINK_UP;
    nics[card] =
        (struct fid_nic){.fid.ops = &ops, .bus_attr = &buses[card], .link_attr = &links[card]};
    return &nics[card];
}

static void rename_to(char **name, const char *text) {
    free(*name);
    REQUIRE(text);
    *name = strdup(text);
}

/* The real provider's offer of the same capabilities. */
static struct fi_info *ask_tcp(uint64_t capabilities) {
    struct fi_info *hints = fi_dupinfo(NULL), *offers = NULL;
    hints->caps = capabilities;
    hints->ep_attr->type = FI_EP_RDM;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->name = strdup("lo");
    hints->fabric_attr->prov_name = strdup("tcp;ofi_rxm");
    REAL(fi_getinfo)(FI_VERSION(1, 9), NULL, NULL, 0, hints, &offers);
    struct fi_info *first = offers ? fi_dupinfo(offers) : NULL;
    fi_freeinfo(offers);
    fi_freeinfo(hints);
    return first;
}

/* cxip_info.c, efa_prov_info.c and fi_opx_domain.c. */
static int needed_mr_mode(void) {
    if (is("cxi")) return FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT;
    return is("efa") ? FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR : 0;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info) {
    REQUIRE(!node && !service && !flags && hints);
    /* util_mem_monitor.c: it is read once, and the default patches the allocator. */
    const char *chosen = getenv("FI_MR_CACHE_MONITOR");
    if (!*monitor) snprintf(monitor, sizeof monitor, "%s", chosen ? chosen : "memhooks");
    *info = NULL;
    if (version > fi_version()) return -FI_ENOSYS; /* fabric.c */
    if (needed_mr_mode() & ~hints->domain_attr->mr_mode) return -FI_ENODATA;
    if (is("opx") && !(hints->mode & FI_CONTEXT2)) return -FI_ENODATA; /* fi_opx(7) */
    if (hints->caps & FI_HMEM && !(hints->domain_attr->mr_mode & FI_MR_HMEM)) return -FI_ENODATA;
    struct fi_info *tcp = ask_tcp(hints->caps & ~FI_HMEM);
    if (!tcp) return -FI_ENODATA;
    for (int card = setting("STAND_IN_FABRIC_CARDS", 1) - 1; card >= 0; card--) {
        char name[32];
        snprintf(name, sizeof name,
                 is("cxi")   ? "cxi%d"
                 : is("efa") ? "efa_%d-rdm"
                             : "hfi1_%d",
                 card);
        if (hints->domain_attr->name && strcmp(hints->domain_attr->name, name) != 0) continue;
        struct fi_info *offer = fi_dupinfo(tcp);
        rename_to(&offer->fabric_attr->prov_name, getenv("STAND_IN_FABRIC"));
        rename_to(&offer->domain_attr->name, name);
        offer->fabric_attr->api_version = version;
        offer->addr_format = is("cxi") ? FI_ADDR_CXI : is("efa") ? FI_ADDR_EFA : FI_ADDR_OPX;
        offer->mode = is("opx") ? FI_CONTEXT2 : 0;
        /* efa_user_info.c: a caller that can register its buffers is made to. */
        offer->domain_attr->mr_mode =
            needed_mr_mode() | (is("efa") ? hints->domain_attr->mr_mode & FI_MR_LOCAL : 0);
        offer->caps |= hints->caps & FI_HMEM;
        if (hints->caps & FI_HMEM) offer->domain_attr->mr_mode |= FI_MR_HMEM;
        offer->ep_attr->mem_tag_format = TAG_FORMAT >> (is("cxi") ? 64 - CXI_TAG_BITS : 0);
        if (offer->nic) fi_close(&offer->nic->fid);
        offer->nic = nic_of(card);
        offer->next = *info;
        *info = offer;
    }
    /* All cards open the real provider by one offer, so that is the widest. */
    bool is_narrower = offer_of_tcp && offer_of_tcp->caps & ~tcp->caps & (FI_RMA | FI_ATOMIC);
    fi_freeinfo(is_narrower ? tcp : offer_of_tcp);
    if (!is_narrower) offer_of_tcp = tcp;
    return *info ? 0 : -FI_ENODATA;
}

static int region_close(struct fid *fid) {
    struct fake_region *region = container_of(fid, struct fake_region, mr.fid);
    /* fi_efa(7): only closing the endpoint ends the receives that use a region. */
    REQUIRE(!is("efa") || !region->has_receives || !region->domain->is_enabled);
    region->domain->bound_regions -= region->is_bound;
    region->domain->open_regions--;
    int result = fi_close(&region->real->fid);
    free(region);
    return result;
}

/* cxip_mr.c, like the next. */
static int region_bind(struct fid *fid, struct fid *ep, uint64_t flags) {
    struct fake_region *region = container_of(fid, struct fake_region, mr.fid);
    if (flags || ep->ops != &region->domain->ep_ops || region->is_bound ||
        !region->domain->is_enabled)
        return -FI_EINVAL;
    region->is_bound = true;
    region->domain->bound_regions++;
    return 0;
}

static int region_control(struct fid *fid, int command, void *argument) {
    (void)argument;
    struct fake_region *region = container_of(fid, struct fake_region, mr.fid);
    if (command != FI_ENABLE || !region->is_bound) return -FI_EINVAL;
    region->is_enabled = true;
    return 0;
}

static int region_open(struct fid *fid, const void *start, size_t size, uint64_t access,
                       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **mr,
                       void *context) {
    static struct fi_ops ops = {sizeof ops, region_close, region_bind, .control = region_control};
    struct fake_domain *domain = container_of(fid->ops, struct fake_domain, ops);
    struct fake_region *region = malloc(sizeof *region);
    REQUIRE(region && size);
    if (domain->mr_mode & FI_MR_PROV_KEY) key = ++domain->next_key;
    *region = (struct fake_region){.mr = {{FI_CLASS_MR, context, &ops}, region, key},
                                   .domain = domain,
                                   .start = start,
                                   .end = (const char *)start + size,
                                   .access = access,
                                   .is_enabled = !(domain->mr_mode & FI_MR_ENDPOINT)};
    /* The real provider counts from the start of a region, so that is moved to address 0. */
    bool by_address = domain->mr_mode & FI_MR_VIRT_ADDR;
    int result = domain->real_regions->reg(fid, by_address ? NULL : start,
                                           by_address ? (uintptr_t)region->end : size, access,
                                           offset, key, flags, &region->real, NULL);
    if (result) {
        free(region);
        return result;
    }
    domain->open_regions++;
    *mr = &region->mr;
    return 0;
}

/* fi_mr(3): a device's memory is registered by this call alone, and always needs its descriptor. */
static int region_open_on_device(struct fid *fid, const struct fi_mr_attr *wish, uint64_t flags,
                                 struct fid_mr **mr) {
    struct fake_domain *domain = container_of(fid->ops, struct fake_domain, ops);
    char *(*bytes_of)(const void *) = dlsym(RTLD_DEFAULT, "stand_in_bytes");
    REQUIRE(domain->mr_mode & FI_MR_HMEM && wish->iface == FI_HMEM_CUDA && wish->iov_count == 1);
    char *start = wish->mr_iov->iov_base;
    REQUIRE(bytes_of && wish->device.cuda == setting("OMPI_COMM_WORLD_RANK", 0) % 2);
    int result = region_open(fid, start, wish->mr_iov->iov_len, wish->access, wish->offset,
                             wish->requested_key, flags, mr, wish->context);
    if (!result) container_of(*mr, struct fake_region, mr)->to_bytes = bytes_of(start) - start;
    return result;
}

static char *bytes_at(const void *buffer, const struct fake_region *region) {
    return (char *)buffer + (region ? region->to_bytes : 0);
}

static struct fake_domain *check_post(struct fid_ep *ep, const void *buffer, size_t size,
                                      struct fake_region *region, uint64_t access, void *context) {
    struct fake_domain *domain = container_of(ep->fid.ops, struct fake_domain, ep_ops);
    REQUIRE(domain->is_enabled && (region || !(domain->mr_mode & FI_MR_LOCAL)));
    if (region)
        REQUIRE(region->domain == domain && region->is_enabled && region->access & access &&
                region->start <= (const char *)buffer &&
                (const char *)buffer + size <= region->end);
    if (is("opx")) memset(context, 0x5a, sizeof(struct fi_context2));
    domain->maps += is("cxi") && !domain->has_cache; /* cxip_iomm.c */
    return domain;
}

static ssize_t post_receive(struct fid_ep *ep, void *buffer, size_t size, void *region,
                            fi_addr_t from, void *context) {
    struct fake_domain *domain = check_post(ep, buffer, size, region, FI_RECV, context);
    if (region) ((struct fake_region *)region)->has_receives = true;
    return domain->real_messages->recv(ep, buffer, size, NULL, from, context);
}

static ssize_t post_send(struct fid_ep *ep, const void *buffer, size_t size, void *region,
                         fi_addr_t to, void *context) {
    struct fake_domain *domain = check_post(ep, buffer, size, region, FI_SEND, context);
    if (domain->card == setting("STAND_IN_FABRIC_DEAF", -1)) return 0;
    return domain->real_messages->send(ep, buffer, size, NULL, to, context);
}

static ssize_t post_tagged_receive(struct fid_ep *ep, void *buffer, size_t size, void *region,
                                   fi_addr_t from, uint64_t tag, uint64_t ignore, void *context) {
    struct fake_domain *domain = check_post(ep, buffer, size, region, FI_RECV, context);
    if (is("cxi") && tag >> CXI_TAG_BITS) return -FI_EINVAL;
    return domain->real_tagged->recv(ep, bytes_at(buffer, region), size, NULL, from, tag, ignore,
                                     context);
}

static ssize_t post_tagged_send(struct fid_ep *ep, const void *buffer, size_t size, void *region,
                                fi_addr_t to, uint64_t tag, void *context) {
    struct fake_domain *domain = check_post(ep, buffer, size, region, FI_SEND, context);
    if (domain->card == setting("STAND_IN_FABRIC_DEAF", -1)) return 0;
    ssize_t result =
        domain->real_tagged->send(ep, bytes_at(buffer, region), size, NULL, to, tag, context);
    domain->sent += result ? 0 : size;
    return result;
}

static ssize_t post_access(struct fid_ep *ep, const struct fi_msg_rma *given, uint64_t flags,
                           uint64_t access) {
    struct fi_msg_rma message = *given;
    struct fake_domain *domain = check_post(ep, message.msg_iov->iov_base, message.msg_iov->iov_len,
                                            *message.desc, access, message.context);
    message.desc = &(void *){NULL};
    domain->accesses++;
    return (access == FI_WRITE ? domain->real_rma->writemsg
                               : domain->real_rma->readmsg)(ep, &message, flags);
}

/* fi_cxi(7): without the flag, the target may not see the data when the write completes. */
static ssize_t post_write(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
    REQUIRE(flags & FI_DELIVERY_COMPLETE);
    return post_access(ep, message, flags, FI_WRITE);
}

static ssize_t post_read(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
    return post_access(ep, message, flags, FI_READ);
}

static int endpoint_control(struct fid *fid, int command, void *argument) {
    struct fake_domain *domain = container_of(fid->ops, struct fake_domain, ep_ops);
    int result = domain->real_ep_ops->control(fid, command, argument);
    domain->is_enabled |= command == FI_ENABLE && !result;
    return result;
}

static int endpoint_close(struct fid *fid) {
    struct fake_domain *domain = container_of(fid->ops, struct fake_domain, ep_ops);
    REQUIRE(!domain->bound_regions); /* cxip_ep.c, which leaves the endpoint open */
    domain->is_enabled = false;
    return domain->real_ep_ops->close(fid);
}

static int endpoint_open(struct fid_domain *owner, struct fi_info *info, struct fid_ep **ep,
                         void *context) {
    struct fake_domain *domain = container_of(owner->fid.ops, struct fake_domain, ops);
    REQUIRE(info->nic == nic_of(domain->card) && !domain->real_ep_ops);
    /* efa_rdm_util.c, for the cards of the first two generations. */
    domain->reads_by_rdma = !is("efa") || info->fabric_attr->api_version >= FI_VERSION(1, 18);
    int result = domain->real_calls->endpoint(owner, offer_of_tcp, ep, context);
    if (result) return result;
    domain->ep_ops = *(domain->real_ep_ops = (*ep)->fid.ops);
    domain->ep_ops.control = endpoint_control;
    domain->ep_ops.close = endpoint_close;
    domain->messages = *(domain->real_messages = (*ep)->msg);
    domain->messages.recv = post_receive;
    domain->messages.send = post_send;
    domain->tagged = *(domain->real_tagged = (*ep)->tagged);
    domain->tagged.recv = post_tagged_receive;
    domain->tagged.send = post_tagged_send;
    domain->rma = *(domain->real_rma = (*ep)->rma);
    domain->rma.writemsg = post_write;
    domain->rma.readmsg = post_read;
    (*ep)->rma = &domain->rma;
    (*ep)->fid.ops = &domain->ep_ops;
    (*ep)->msg = &domain->messages;
    (*ep)->tagged = &domain->tagged;
    return 0;
}

static int no_control(struct fid *fid, int command, void *argument) {
    (void)fid, (void)command, (void)argument;
    return -FI_ENOSYS;
}

static int queue_open(struct fid_domain *owner, struct fi_cq_attr *wish, struct fid_cq **queue,
                      void *context) {
    struct fake_domain *domain = container_of(owner->fid.ops, struct fake_domain, ops);
    /* efa_rdm_cq.c */
    if (is("efa") && wish->wait_obj == FI_WAIT_FD && setting("FI_EFA_ENABLE_SHM_TRANSFER", 1))
        return -FI_ENOSYS;
    domain->queue_size = wish->size || !is("cxi") ? wish->size : CXI_QUEUE_SIZE; /* cxip_cq.c */
    int result = domain->real_calls->cq_open(owner, wish, queue, context);
    if (result || !is("opx")) return result;
    domain->queue_ops = *(*queue)->fid.ops; /* fi_opx_cq.c: it opens, but has no descriptor */
    domain->queue_ops.control = no_control;
    (*queue)->fid.ops = &domain->queue_ops;
    return 0;
}

static int domain_close(struct fid *fid) {
    struct fake_domain *domain = container_of(fid->ops, struct fake_domain, ops);
    REQUIRE(!domain->open_regions);
    printf("domain rank=%d card=%d sent=%zu maps=%zu queue=%zu rdma=%d monitor=%s accesses=%zu\n",
           setting("OMPI_COMM_WORLD_RANK", 0), domain->card, domain->sent, domain->maps,
           domain->queue_size, domain->reads_by_rdma, monitor, domain->accesses);
    int result = domain->real_ops->close(fid);
    free(domain);
    return result;
}

/* uffd_mem_monitor.c, and the notes of release 2.0 for the flag. */
static bool monitor_starts(void) {
    if (strcmp(monitor, "userfaultfd") != 0) return strcmp(monitor, "disabled") != 0;
    int flags = O_CLOEXEC | (fi_version() >= FI_VERSION(2, 0) ? UFFD_USER_MODE_ONLY : 0);
    int fd = (int)syscall(SYS_userfaultfd, flags);
    return fd >= 0 && close(fd) == 0;
}

static struct fi_ops_fabric fabric_calls, *real_fabric_calls;

static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
                       void *context) {
    int card = info->nic->bus_attr->attr.pci.bus_id - 0x10;
    if (card == setting("STAND_IN_FABRIC_BROKEN", -1)) return -FI_EACCES;
    /* fi_opx_tid_cache.c, efa_rdm_domain.c and cxip_iomm.c. */
    bool needs_monitor = is("opx") || (is("efa") && !(info->domain_attr->mr_mode & FI_MR_LOCAL)) ||
                         (is("cxi") && strcmp(monitor, "disabled") != 0);
    if (needs_monitor && !monitor_starts()) return -FI_ENOSYS;
    int result = real_fabric_calls->domain(fabric, offer_of_tcp, opened, context);
    if (result) return result;
    struct fake_domain *domain = calloc(1, sizeof *domain);
    REQUIRE(domain);
    domain->card = card;
    domain->mr_mode = info->domain_attr->mr_mode;
    domain->has_cache = needs_monitor;
    domain->ops = *(domain->real_ops = (*opened)->fid.ops);
    domain->ops.close = domain_close;
    domain->calls = *(domain->real_calls = (*opened)->ops);
    domain->calls.endpoint = endpoint_open;
    domain->calls.cq_open = queue_open;
    domain->regions = *(domain->real_regions = (*opened)->mr);
    domain->regions.reg = region_open;
    domain->regions.regattr = region_open_on_device;
    (*opened)->fid.ops = &domain->ops;
    (*opened)->ops = &domain->calls;
    (*opened)->mr = &domain->regions;
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
    REQUIRE(is(attr->prov_name));
    int result = REAL(fi_fabric)(offer_of_tcp->fabric_attr, fabric, context);
    if (result) return result;
    if (!real_fabric_calls) {
        fabric_calls = *(real_fabric_calls = (*fabric)->ops);
        fabric_calls.domain = domain_open;
        if (is("opx")) fabric_calls.trywait = NULL; /* fi_opx_fabric.c */
    }
    (*fabric)->ops = &fabric_calls;
    return 0;
}
