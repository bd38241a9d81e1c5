/* `stoker bench`: replays workloads against any S3 endpoint. */
#pragma once

/*
 * argv[0] is "bench". Handles SIGINT and SIGTERM while it runs, to clean up. Returns the exit
 * status: 0 done, 1 failed, 2 wrong usage.
 */
int bench_main(int argc, char **argv);
