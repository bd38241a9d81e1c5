/* The threads that write the least recently used pieces to the drives, ahead of the need for RAM.
 */
#pragma once

/* Takes the `struct kv`. On a stop it writes the most recently used instead, while there is time.
 */
void *spill_run(void *argument);
