/* The program of the test pods, and of the pause container. Its arguments are steps, each with a number:
 *   take N   touches N MiB         leak N   takes 1 MiB ten times a second, N times
 *   sleep N  waits N seconds       exit N   ends with that status
 * After the last step it waits for a signal. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void take(long mib) {
    if (mmap(NULL, mib << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED) abort();
}

static void end(int signal) { _exit(0); }

int main(int count, char **words) {
    signal(SIGTERM, end);
    for (int i = 1; i + 1 < count; i += 2) {
        long number = atol(words[i + 1]);
        if (!strcmp(words[i], "take")) take(number);
        else if (!strcmp(words[i], "sleep")) sleep(number);
        else if (!strcmp(words[i], "exit")) return number;
        else if (!strcmp(words[i], "leak")) for (; number--; usleep(100000)) take(1);
        else abort();
    }
    for (;;) pause();
}
