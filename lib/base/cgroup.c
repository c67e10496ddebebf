// Finds the process's own group in either version of cgroups, and takes the least quota of it and those above it.
#include "base/cgroup.h"

#include "base/numbers.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct Groups Groups;

typedef struct {
    const char *own_line, *mount_line; // patterns for its hierarchy of version 1
    uint64_t (*quota_of_group)(Groups *groups, const char *folder, bool is_v2);
} Controller;

struct Groups {
    Controller controller;
    Arena arena;
    Error ignored;               // what cannot be read sets no limit
    const char *own_v1, *own_v2; // paths from the root of each hierarchy
};

// Empty if it cannot be read. These files do not know their size, and hold no zero byte.
static const char *read_file(Groups *groups, const char *folder, const char *name) {
    const char *path = arena_format(&groups->arena, &groups->ignored, "%s/%s", folder, name);
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file)
        return "";
    char *text = NULL;
    size_t capacity = 0;
    const bool found = getdelim(&text, &capacity, '\0', file) > 0;
    fclose(file);
    return arena_defer(&groups->arena, free, text, &groups->ignored) && found ? text : "";
}

static StringList split(Groups *groups, const char *text, const char *separators) {
    StringList parts = {0};
    text_split(&groups->arena, text, separators, &parts, &groups->ignored);
    return parts;
}

// A line is "ID:CONTROLLERS:PATH", with no controllers for version 2.
static void find_own_groups(Groups *groups, const char *process) {
    const StringList lines = split(groups, read_file(groups, process, "cgroup"), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *path = strstr(lines.items[i], ":/");
        if (text_starts_with(lines.items[i], "0::/"))
            groups->own_v2 = path + 1;
        else if (text_matches_any(lines.items[i], groups->controller.own_line))
            groups->own_v1 = path + 1;
    }
}

// No limit reads as "max" in version 2, and as -1 in version 1.
static uint64_t processors_of_group(Groups *groups, const char *folder, bool is_v2) {
    char *rest = NULL;
    const long long quota = strtoll(read_file(groups, folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us"), &rest, 10);
    if (quota <= 0)
        return UINT64_MAX;
    const long long period = strtoll(is_v2 ? rest : read_file(groups, folder, "cpu.cfs_period_us"), NULL, 10);
    return period > 0 ? divide_up((uint64_t)quota, (uint64_t)period) : UINT64_MAX;
}

static uint64_t memory_of_group(Groups *groups, const char *folder, bool is_v2) {
    const long long bytes =
        strtoll(read_file(groups, folder, is_v2 ? "memory.max" : "memory.limit_in_bytes"), NULL, 10);
    return bytes > 0 ? (uint64_t)bytes : UINT64_MAX;
}

// A mount shows the hierarchy from `root` down, which in a container is the container's group.
static uint64_t quota_in_mount(Groups *groups, const char *root, const char *mount_point, bool is_v2) {
    const char *own = is_v2 ? groups->own_v2 : groups->own_v1;
    const size_t hidden = text_equals(root, "/") ? 0 : strlen(root);
    if (!own || strncmp(own, root, hidden) != 0 || (own[hidden] && own[hidden] != '/'))
        return UINT64_MAX;

    const char *within = text_equals(own + hidden, "/") ? "" : own + hidden;
    char *folder = arena_format(&groups->arena, &groups->ignored, "%s%s/", mount_point, within);
    uint64_t least = UINT64_MAX;
    while (folder && strlen(folder) > strlen(mount_point)) {
        *strrchr(folder, '/') = '\0';
        least = min_u64(least, groups->controller.quota_of_group(groups, folder, is_v2));
    }
    return least;
}

static uint64_t least_quota(const char *process, Controller controller) {
    enum { ROOT_FIELD = 3, MOUNT_POINT_FIELD = 4 };
    Groups groups = {.controller = controller};
    find_own_groups(&groups, process);

    uint64_t least = UINT64_MAX;
    const StringList mounts = split(&groups, read_file(&groups, process, "mountinfo"), "\n");
    for (size_t i = 0; i < mounts.count; i++) {
        const char *kind = strstr(mounts.items[i], " - cgroup");
        const bool is_v2 = kind && text_starts_with(kind, " - cgroup2 ");
        if (!kind || (!is_v2 && !text_matches_any(kind, controller.mount_line)))
            continue;
        const StringList fields = split(&groups, mounts.items[i], " ");
        if (fields.count > MOUNT_POINT_FIELD)
            least = min_u64(least,
                            quota_in_mount(&groups, fields.items[ROOT_FIELD], fields.items[MOUNT_POINT_FIELD], is_v2));
    }
    arena_free(&groups.arena);
    return least;
}

uint64_t cgroup_cpu_quota(const char *process) {
    return least_quota(process, (Controller){.own_line = "*[:,]cpu:/*|*[:,]cpu,*:/*",
                                             .mount_line = "*[ ,]cpu|*[ ,]cpu,*",
                                             .quota_of_group = processors_of_group});
}

uint64_t cgroup_memory_limit(const char *process) {
    return least_quota(process, (Controller){.own_line = "*[:,]memory:/*|*[:,]memory,*:/*",
                                             .mount_line = "*[ ,]memory|*[ ,]memory,*",
                                             .quota_of_group = memory_of_group});
}
