#include "node/server/monitor.h"

#include <http_parser.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#include "node/core/metrics.h"

enum {
    NOTIFY_INTERVAL_MS = 200
};

static const char *const condition_texts[] = {
    [NODE_READY] = "ready",
    [NODE_FORMING] = "waiting for the other founders, or to be admitted",
    [NODE_CATCHING_UP] = "catching up with the cluster",
    [NODE_LEADERLESS] = "no leader is within reach",
    [NODE_STOPPING] = "stopping",
};

static int answer(struct http_server *http, struct slice path, struct buffer *body)
{
    struct monitor *monitor = CONTAINER_OF(http, struct monitor, http);
    enum node_condition condition = node_condition(monitor->node);
    if (slice_equal(path, slice_of("/metrics"))) {
        metrics_write(node_instance(monitor->node), condition == NODE_READY,
                      runtime_sync_times(monitor->runtime), body);
    } else if (slice_equal(path, slice_of("/healthz"))) {
        buffer_printf(body, "alive\n");
    } else if (slice_equal(path, slice_of("/readyz"))) {
        buffer_printf(body, "%s\n", condition_texts[condition]);
        return condition == NODE_READY ? HTTP_STATUS_OK : HTTP_STATUS_SERVICE_UNAVAILABLE;
    } else {
        buffer_printf(body, "try /metrics, /healthz or /readyz\n");
        return HTTP_STATUS_NOT_FOUND;
    }
    return HTTP_STATUS_OK;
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

/* A founder counts as started at once: whoever starts them one by one would else wait for ever. */
static void tell_service_manager(uv_timer_t *timer)
{
    struct monitor *monitor = CONTAINER_OF(timer, struct monitor, timer);
    enum node_condition condition = node_condition(monitor->node);
    if (monitor->told == condition_texts[condition])
        return;
    struct buffer message = {0};
    buffer_printf(&message, "%sSTATUS=%s",
                  condition == NODE_READY || condition == NODE_FORMING ? "READY=1\n" : "",
                  condition_texts[condition]);
    if (notify(timer->data, buffer_slice(&message)))
        monitor->told = condition_texts[condition];
    buffer_release(&message);
}

bool monitor_listen(struct monitor *monitor, uv_loop_t *loop, const char *address,
                    struct error *error)
{
    monitor->has_http = true;
    monitor->http.answer = answer;
    return http_listen(&monitor->http, loop, address, error);
}

void monitor_start(struct monitor *monitor, uv_loop_t *loop, struct node *node,
                   struct runtime *runtime)
{
    monitor->node = node;
    monitor->runtime = runtime;
    char *path = getenv("NOTIFY_SOCKET");
    if (path == NULL)
        return;
    monitor->has_timer = true;
    uv_timer_init(loop, &monitor->timer);
    monitor->timer.data = path;
    uv_timer_start(&monitor->timer, tell_service_manager, NOTIFY_INTERVAL_MS, NOTIFY_INTERVAL_MS);
}

void monitor_close(struct monitor *monitor)
{
    if (monitor->has_http)
        http_close(&monitor->http);
    if (monitor->has_timer)
        uv_close((uv_handle_t *)&monitor->timer, NULL);
    monitor->has_http = monitor->has_timer = false;
}
