#include "cluster-tests/sim/users.h"

#include <assert.h>
#include <stdlib.h>

#include "cluster-tests/sim/workloads/workloads.h"

enum {
    MAX_USERS = 16,
    MAX_OPEN_BURSTS = 3,
    US_PER_SECOND = 1000000,
};

struct user {
    struct run *run;
    struct sim_timer timer;
    struct wire *wire; /* or NULL */
};

struct users {
    struct crowd crowd;
    struct user each[MAX_USERS];
    struct buffer menu;  /* pointers to actions, each as many times as its weight */
    struct buffer wires; /* pointers to all there have been */
};

static size_t wire_count(const struct users *users)
{
    return users->wires.size / sizeof(struct wire *);
}

static struct wire *wire_at(const struct users *users, size_t number)
{
    return ((struct wire **)users->wires.data)[number];
}

struct wire *users_connect(struct run *run, int node)
{
    struct wire *wire = must_malloc(sizeof *wire);
    wire_open(wire, run, node, (int)wire_count(run->users));
    buffer_append(&run->users->wires, &wire, sizeof(struct wire *));
    return wire;
}

const struct operation *users_find_open(const struct run *run)
{
    for (size_t i = 0; i < wire_count(run->users); i++) {
        if (wire_at(run->users, i)->first_open != NULL)
            return wire_at(run->users, i)->first_open;
    }
    return NULL;
}

static const struct action *draw_action(struct run *run)
{
    const struct buffer *menu = &run->users->menu;
    return ((const struct action **)menu->data)[draw(run, menu->size / sizeof(struct action *))];
}

static void send_burst(struct run *run, struct wire *wire)
{
    uint64_t longest = run->users->crowd.longest_burst;
    if (wire->open_count >= MAX_OPEN_BURSTS * longest)
        return;
    for (uint64_t left = one_in(run, 2) ? 1 : 1 + draw(run, longest); left > 0; left--) {
        const struct operation *last = wire->sequence.last;
        const struct action *sequel = last != NULL ? last->action->sequel : NULL;
        if (sequel != NULL && last->result == RESULT_OPEN)
            return;
        wire_send(wire, sequel != NULL ? sequel : draw_action(run));
    }
}

/* Bursts come in clusters, so that they meet each other inside the nodes. */
static void rest(struct user *user)
{
    struct run *run = user->run;
    const struct crowd *crowd = &run->users->crowd;
    uint64_t mean_us = US_PER_SECOND * (uint64_t)crowd->user_count / crowd->bursts_per_second;
    uint64_t rest_us = draw(run, one_in(run, 2) ? 4 * mean_us : mean_us / 32);
    run_set_timer(run, &user->timer, run_now_us(run) + rest_us);
}

static void act(struct sim_timer *timer)
{
    struct user *user = CONTAINER_OF(timer, struct user, timer);
    struct run *run = user->run;
    const struct crowd *crowd = &run->users->crowd;
    rest(user);
    if (user->wire != NULL && crowd->is_fickle && one_in(run, 24))
        wire_hang_up(user->wire);
    if (user->wire == NULL || user->wire->is_closed) {
        int node = draw_node(run);
        if ((crowd->nodes >> node & 1) == 0 || !server_of(run, node)->accepts)
            return;
        user->wire = users_connect(run, node);
    }
    send_burst(run, user->wire);
}

void users_stop(struct run *run)
{
    for (int i = 0; i < MAX_USERS; i++)
        run_set_timer(run, &run->users->each[i].timer, NEVER);
}

static void add_to_menu(struct buffer *menu, const struct workload *workload)
{
    for (const struct action *const *action = workload->actions; *action != NULL; action++) {
        for (unsigned i = 0; i < (*action)->weight; i++)
            buffer_append(menu, action, sizeof(struct action *));
    }
}

void users_start(struct run *run, struct crowd crowd)
{
    struct users *users = run->users;
    users_stop(run);
    users->crowd = crowd;
    users->menu.size = 0;
    for (unsigned i = 0; workloads[i] != NULL; i++) {
        if ((crowd.workloads >> i & 1) != 0)
            add_to_menu(&users->menu, workloads[i]);
    }
    assert(users->menu.size > 0 && crowd.user_count <= MAX_USERS);
    for (int i = 0; i < crowd.user_count; i++) {
        users->each[i].wire = NULL;
        rest(&users->each[i]);
    }
}

struct users *users_create(struct run *run)
{
    struct users *users = must_calloc(1, sizeof *users);
    for (int i = 0; i < MAX_USERS; i++)
        users->each[i] = (struct user){.run = run, .timer = {.fire = act}};
    return users;
}

void users_destroy(struct users *users)
{
    for (size_t i = 0; i < wire_count(users); i++) {
        wire_release(wire_at(users, i));
        free(wire_at(users, i));
    }
    buffer_release(&users->wires);
    buffer_release(&users->menu);
    free(users);
}
