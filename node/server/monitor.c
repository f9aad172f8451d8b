#include "node/server/monitor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "node/admin/metrics.h"

enum {
    NOTIFY_INTERVAL_MS = 200
};

static const char *const condition_texts[] = {
    [NODE_READY] = "ready",
    [NODE_FORMING] = "waiting for the other founders, or to be admitted",
    [NODE_CATCHING_UP] = "catching up with the cluster",
    [NODE_LEADERLESS] = "no leader is within reach",
    [NODE_DISK_STALLED] = "its disk is stalled",
    [NODE_MACHINE_STALLED] = "its state machine is stalled",
    [NODE_PROCESS_STALLED] = "its process is stalled",
    [NODE_CERTIFICATE_EXPIRED] = "its certificate has expired",
    [NODE_CERTIFICATE_NOT_YET_VALID] = "its certificate is not valid yet",
    [NODE_STOPPING] = "stopping",
};

static enum http_status answer_off_loop(const char *path, struct buffer *body)
{
    if (strcmp(path, "/metrics") == 0 || strcmp(path, "/readyz") == 0)
        return HTTP_ASK_OWNER;
    bool is_probe = strcmp(path, "/healthz") == 0;
    buffer_printf(body, is_probe ? "alive\n" : "try /metrics, /healthz or /readyz\n");
    return is_probe ? HTTP_OK : HTTP_NOT_FOUND;
}

static enum http_status answer(struct http_handler *handler, const char *path, struct buffer *body)
{
    struct monitor *monitor = CONTAINER_OF(handler, struct monitor, handler);
    enum node_condition condition = node_condition(monitor->node);
    if (strcmp(path, "/metrics") == 0) {
        metrics_write(node_instance(monitor->node), condition == NODE_READY,
                      runtime_sync_times(monitor->runtime), body);
        return HTTP_OK;
    }
    buffer_printf(body, "%s\n", condition_texts[condition]);
    return condition == NODE_READY ? HTTP_OK : HTTP_UNAVAILABLE;
}

/* The protocol of sd_notify(3) is one datagram, which is not worth a dependency on systemd. */
static bool notify(const char *path, struct slice message)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strnlen(path, sizeof address.sun_path);
    memcpy(address.sun_path, path, size);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sender < 0)
        return false;
    bool sent = sendto(sender, message.data, message.size, 0, (struct sockaddr *)&address,
                       (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size)) >= 0;
    close(sender);
    return sent;
}

/* A node counts as started in any condition, or a boot would wait for the other machines. */
static void tell_service_manager(uv_timer_t *timer)
{
    struct monitor *monitor = CONTAINER_OF(timer, struct monitor, timer);
    enum node_condition condition = node_condition(monitor->node);
    if (monitor->told == condition_texts[condition])
        return;
    char message[128];
    (void)snprintf(message, sizeof message, "READY=1\nSTATUS=%s", condition_texts[condition]);
    if (notify(monitor->notify_path, slice_of(message)))
        monitor->told = condition_texts[condition];
}

bool monitor_listen(struct monitor *monitor, uv_loop_t *loop, const char *address,
                    struct error *error)
{
    monitor->handler = (struct http_handler){answer_off_loop, answer};
    monitor->http = http_listen(loop, address, &monitor->handler, error);
    return monitor->http != NULL;
}

void monitor_start(struct monitor *monitor, uv_loop_t *loop, struct node *node,
                   struct runtime *runtime)
{
    monitor->node = node;
    monitor->runtime = runtime;
    monitor->notify_path = getenv("NOTIFY_SOCKET");
    if (monitor->notify_path == NULL)
        return;
    uv_timer_init(loop, &monitor->timer);
    uv_timer_start(&monitor->timer, tell_service_manager, NOTIFY_INTERVAL_MS, NOTIFY_INTERVAL_MS);
}

void monitor_close(struct monitor *monitor)
{
    if (monitor->http != NULL)
        http_close(monitor->http);
    if (monitor->notify_path != NULL)
        uv_close((uv_handle_t *)&monitor->timer, NULL);
}
