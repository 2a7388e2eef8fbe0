package io.github.idraft;

/**
 * The durations that the user chose, in nanoseconds.
 *
 * @param timeout how long a call may take, with its retries
 * @param runway for how long the IDs that a handle holds should last; with 0 it holds none
 */
record Settings(long timeout, long runway) {}
