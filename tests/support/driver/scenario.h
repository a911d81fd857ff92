/* The stand-in's scenario: the file that RIGVITALS_SCENARIO names, of `key=value` lines, read again when replaced. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <pthread.h>
#include <sys/stat.h>
#include <time.h>

struct scenario {
    struct stat file;
    unsigned buckets; /* more than the file can have lines, so that a lookup costs the same with any number of GPUs */
    struct { const char *key, *value; } entries[];
};

/* Replaced scenarios are never freed, since other threads may still read them. */
static struct scenario *_Atomic current;

static unsigned bucket(const struct scenario *scenario, const char *key) {
    unsigned hash = 5381;
    for (const char *c = key; *c; c++) hash = hash * 33 + (unsigned char)*c;
    hash = (unsigned long long)(hash * 2654435761u) * scenario->buckets >> 32;
    while (scenario->entries[hash].key && strcmp(scenario->entries[hash].key, key))
        hash = (hash + 1) % scenario->buckets;
    return hash;
}

static void refresh(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const char *path = getenv("RIGVITALS_SCENARIO");
    struct stat file;
    if (!path || stat(path, &file)) return;
    pthread_mutex_lock(&lock);
    int same = current && current->file.st_ino == file.st_ino &&
               !memcmp(&current->file.st_mtim, &file.st_mtim, sizeof file.st_mtim);
    FILE *stream = same ? NULL : fopen(path, "r");
    if (stream) {
        fstat(fileno(stream), &file);
        unsigned buckets = file.st_size / 3 + 2;
        struct scenario *fresh = calloc(1, sizeof *fresh + buckets * sizeof *fresh->entries);
        fresh->file = file;
        fresh->buckets = buckets;
        char *text = calloc(1, fresh->file.st_size + 1), *rest;
        if (fread(text, 1, fresh->file.st_size, stream) != (size_t)fresh->file.st_size) abort();
        fclose(stream);
        for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
            char *value = strchr(line, '=');
            *value++ = 0;
            unsigned place = bucket(fresh, line);
            fresh->entries[place].key = line;
            fresh->entries[place].value = value;
        }
        current = fresh;
    }
    pthread_mutex_unlock(&lock);
}

/* The value under a key given as for printf, or NULL. */
__attribute__((format(printf, 1, 2))) static const char *lookup(const char *format, ...) {
    char key[160];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    const struct scenario *scenario = current;
    return scenario ? scenario->entries[bucket(scenario, key)].value : NULL;
}

static unsigned long long number(const char *text) { return text ? strtoull(text, NULL, 0) : 0; }

static unsigned long long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000ull + now.tv_nsec / 1000;
}
